/* Turns what was measured into the recording's records. The writer's thread only. */
#pragma once

#include "state/queue.h"

void encode_events(void);
void encode_item(const struct item *item);
/* Gives the shape its name, and the kernel its shape. */
void encode_kernel(struct kernel_record kernel, struct shape shape, const char *name);
void encode_copy(struct copy_record copy);
/* Returns false if the file has no room for it. */
bool encode_sample(struct chunk_key key, const void *sample, size_t size);
/* Queues an event for the records that found no room, in a queue or in the file. */
void encode_losses(void);
