#include "window/hold.h"

#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "state/process.h"
#include "window/window.h"

/* A held thread may own a lock that CUPTI needs, such as the loader's. */
#define LONGEST_HOLD (10 * SECOND)

_Atomic uint32_t hold_is_on;
static _Thread_local bool holding;

enum hold hold_begin(uint64_t deadline)
{
    while (atomic_exchange(&hold_is_on, 1)) {
        if (!wait_while(&hold_is_on, 1, deadline)) {
            return HOLD_BUSY;
        }
    }
    holding = true;
    hooks_need(FOR_HOLD, (struct hooks){.driver = ROLES_ALL});
    process_need_full_path(FOR_HOLD, true);
    window_revoke_leases();
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        while (thread->submitting) {
            if (now() > deadline) {
                return HOLD_BUSY;
            }
            nap(50 * MICROSECOND);
        }
    }
    if (gpu_captures > 0) {
        return HOLD_CAPTURING;
    }
    return gpu_wait_until_idle(deadline) ? HOLD_IDLE : HOLD_BUSY;
}

void hold_end(void)
{
    if (holding) {
        holding = false;
        hooks_need(FOR_HOLD, (struct hooks){0});
        process_need_full_path(FOR_HOLD, false);
        hold_is_on = 0;
        wake_all(&hold_is_on);
    }
}

void hold_wait(struct thread *thread, bool submits)
{
    for (bool released = true; hold_is_on && released;) {
        thread->submitting = false;
        released = wait_while(&hold_is_on, 1, now() + LONGEST_HOLD);
        thread->submitting = submits;
    }
}
