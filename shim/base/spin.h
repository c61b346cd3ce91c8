/* A lock for a few nanoseconds' work: one atomic step, where a mutex takes two. */
#pragma once

#include "base/sys.h"

static inline bool spin_try(_Atomic bool *lock)
{
    for (int i = 0; i < 256; i++) {
        if (!atomic_load_explicit(lock, memory_order_relaxed) &&
            !atomic_exchange_explicit(lock, true, memory_order_acquire)) {
            return true;
        }
    }
    return false;
}

static inline void spin_lock(_Atomic bool *lock)
{
    /* Sleep rather than yield: its owner may have a lower priority. */
    while (!spin_try(lock)) {
        nap(MICROSECOND);
    }
}

static inline void spin_unlock(_Atomic bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
