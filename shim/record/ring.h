/* The latest calls outside any window, kept for slow-step:. Any thread. */
#pragma once

#include "state/thread.h"
#include "window/window.h"

/* How far a window that opens now can be dated back. */
struct history {
    uint64_t time;
    uint64_t launches;
    bool whole; /* the ring reaches back to the start of the last step */
};

/* Whether slow-step: is armed. */
static inline bool ring_is_on(void)
{
    return window_triggers & config.of_kind[TRIGGER_SLOW_STEP];
}

void ring_add(const struct cushim_call *call, int status);

/* Stops the ring, and chooses the last step and a few before it. ring_write must follow. */
struct history ring_choose(void);
/* Gives the chosen calls to that window, through the calling thread's queue. 0 drops them. */
void ring_write(struct thread *thread, uint32_t window);
void ring_clear(void);
