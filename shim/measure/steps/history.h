/* Gives a window that slow-step: opens the calls that the threads' rings have from before it.
 * Call it under the lock of steps.c. */
#pragma once

#include "state/thread.h"

/* How far a window that opens now can be dated back. */
struct history {
    uint64_t time;
    uint64_t launches;
    bool whole; /* The rings reach back to the start of the last step. */
};

/* Chooses the last step and a few before it. */
struct history history_choose(void);
/* Gives the chosen calls to that window, through the calling thread's queue. */
void history_write(struct thread *thread, uint32_t window, struct history chosen);
/* No call so far will be chosen. */
void history_clear(void);
