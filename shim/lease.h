/* Counts launches outside windows with no atomic step and no shared cache line.
 *
 * A thread takes a lease on some of the launches that may pass before a trigger needs a look, and
 * uses them up by itself. Whatever makes a launch need more than counting recalls the leases first,
 * and pays for the ordering on every thread's behalf, with membarrier(2). Where the kernel refuses
 * that call there are no leases. */
#pragma once

#include "kernels.h"
#include "thread.h"

/* A launch's wrapper brackets the real function with these two, unless the first returns NULL.
 * They are inlined, since a call would make the wrapper save every argument. */
static inline __attribute__((always_inline)) struct thread *
lease_enter(struct cushim_call *call, struct cushim_entry *entry, const void *handle)
{
    struct thread *thread = thread_if_listed();
    if (!thread || thread->calls[LAYER_DRIVER] || entry->triggers) {
        return NULL;
    }
    struct lease *lease = &thread->lease;
    uint64_t used = atomic_load_explicit(&lease->used, memory_order_relaxed);
    if (used >= atomic_load_explicit(&lease->limit, memory_order_relaxed) ||
        (lease->by_name && !kernels_cannot_match(handle))) {
        return NULL;
    }
    /* Say so first and look second: then either we see the recall, or the recall sees us. */
    atomic_store_explicit(&thread->submitting, true, memory_order_relaxed);
    atomic_store_explicit(&lease->used, used + 1, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (used >= atomic_load_explicit(&lease->limit, memory_order_relaxed)) {
        atomic_store_explicit(&thread->submitting, false, memory_order_relaxed);
        lease->in_doubt = true;
        return NULL;
    }
    call->entry = entry;
    thread->calls[LAYER_DRIVER] = call;
    return thread;
}

CUSHIM_EXPORT void cushim_launch_failed(int status);

static inline __attribute__((always_inline)) int lease_leave(struct thread *thread, int status)
{
    thread->calls[LAYER_DRIVER] = NULL;
    atomic_store_explicit(&thread->submitting, false, memory_order_release);
    if (status) {
        cushim_launch_failed(status);
    }
    return status;
}

/* Whether this thread's own lease has run out, and launches need nothing but counting. */
bool lease_is_due(const struct lease *lease);

/* The rest is under the windows' lock. */
void lease_grant(struct lease *lease, uint64_t launches);
/* Ends every lease, and returns how many of their launches were not made. */
uint64_t lease_recall_all(void);
/* For the owner of a lease that is in doubt: whether the recall counted its launch. */
bool lease_settle(struct lease *lease);
