/* The streams that the program gives work to, so that a hold can tell what waiting would cost.
 *
 * Once it launches into more than one, some launches are followed by a mark (marks.h), about one
 * every 2 ms. The program's threads call these, and no thread waits for another here. */
#pragma once

#include "base/proxy.h"
#include "state/thread.h"

/* Whether a launch goes where the thread's last one went, and needs no mark. It is then counted. */
static inline bool streams_can_skip(struct thread *thread, const void *handle)
{
    int left = atomic_load_explicit(&thread->stream.quota_left, memory_order_relaxed);
    if (left <= 0 || thread->stream.handle != handle) {
        return false;
    }
    atomic_store_explicit(&thread->stream.quota_left, left - 1, memory_order_relaxed);
    return true;
}

/* Before GPU work that is not being captured. Returns whether streams_mark should follow it. */
bool streams_note(const struct cushim_call *call);
void streams_mark(struct thread *thread);

/* Before a stream is destroyed. With NULL, before anything that may destroy a context. */
void streams_forget(const void *handle);
/* After a context is made: a default stream's handle may now mean another stream. */
void streams_look_again(void);

struct outlook {
    bool busy;    /* Some stream has work, as far as we know. */
    bool moved;   /* The GPU has passed a mark since the last survey. */
    bool starved; /* A thread is waiting to give work to a stream that has none. */
    /* Every stream that the program alternates between has work. Whatever it launches next would
     * only queue behind that. */
    bool saturated;
};
/* Only the holder may call this, from any thread. */
struct outlook streams_survey(void);
