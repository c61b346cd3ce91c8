/* The thread that samples the GPUs, and decides how many marks the program's threads place. */
#pragma once

#include "base/sys.h"

/* A look that comes later than this after the one before stands for no more time than this. */
#define LONGEST_SAMPLE (25 * MILLISECOND)

/* If this is false, marks are thin. */
extern _Atomic bool poll_wants_every_mark;
extern _Atomic uint32_t poll_sleeps;

void poll_start(void);

/* Call this after giving a stream something, and after a full fence. */
static inline void poll_rouse(void)
{
    if (poll_sleeps && atomic_exchange(&poll_sleeps, 0)) {
        wake_all(&poll_sleeps);
    }
}
