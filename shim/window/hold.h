/* Holds the program's threads outside the driver while CUPTI comes or goes.
 *
 * CUPTI's attach never ends while several threads keep launching, and both it and the finalize wait
 * for the GPU without a deadline, for ever if a kernel is waiting for the host. So we stop new
 * calls, and see the GPU idle under a deadline of our own, before we let CUPTI begin. */
#pragma once

#include "state/thread.h"

enum hold { HOLD_IDLE, HOLD_CAPTURING, HOLD_BUSY };

/* Whatever it returns, hold_end must follow. A second holder waits for the first. */
enum hold hold_begin(uint64_t deadline);
void hold_end(void);
extern _Atomic uint32_t hold_is_on;

void hold_wait(struct thread *thread, bool submits);

/* Before each wrapped driver call. One that submits must clear `submitting` when it returns. */
static inline void hold_pass(struct thread *thread, bool submits)
{
    /* Say so first and look second: then either we see the hold, or the holder sees us. */
    if (submits) {
        thread->submitting = true;
    }
    if (hold_is_on) {
        hold_wait(thread, submits);
    }
}
