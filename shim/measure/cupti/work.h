/* Writes kernels and copies into the recording. The writer's thread only, but for the counter. */
#pragma once

#include "base/format.h"
#include "base/sys.h"

/* How many times CUPTI has been attached. */
extern _Atomic uint32_t work_attachment;

/* The upper half of a correlation that was given out during that attachment. */
uint32_t work_series(uint32_t attachment, uint32_t correlation);
/* Gives the shape its name, and the kernel its shape. */
void work_encode_kernel(struct kernel_record kernel, struct shape shape, const char *name);
void work_encode_copy(struct copy_record copy);
void work_forget(void);
