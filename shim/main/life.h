/* The process's life: loading, initialising CUDA, using it, forking and ending. Any thread.
 *
 * Nothing but variables is touched until cuInit succeeds, so a process that only loads the proxy
 * has no thread or file of ours and can fork freely. The recording begins with the first context.
 */
#pragma once

#include "state/process.h"

/* Reads the variables and arms the triggers, once. */
void life_load(void);
/* After each cuInit, with its status. */
void life_initialised(int status);

void life_begin_recording(void);
static inline void life_use_cuda(void)
{
    if (!process_uses_cuda) {
        life_begin_recording();
    }
}
