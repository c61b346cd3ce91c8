/* `--measure external`: starts and stops a profiler that runs the program. Under the lock of
 * edges.c, but for external_is_on. */
#pragma once

#include "base/sys.h"

/* ncu replays a kernel inside its launch, and nsys sets itself up inside cuProfilerStart. */
#define OTHERS_WAIT (60 * SECOND)

/* Warns if there is no such profiler, or if it would hang the job. */
void external_begin(void);
bool external_is_on(void);
/* A profiler may wait for the GPU here, so the caller must hold the program with the GPU idle. */
void external_tell(bool on, void *context);
