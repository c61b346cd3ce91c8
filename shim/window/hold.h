/* Holds the program's threads outside the driver until the GPU is idle, so that CUPTI can come or
 * go, or a listener be told of an edge. Any thread, with no lock of the windows held.
 *
 * CUPTI's attach never ends while several threads keep launching, and both it and the finalize wait
 * for the GPU without a deadline. But the GPU may be waiting for what a held thread would do next.
 * So a hold lasts only while waiting costs the program next to nothing, and is tried again later.
 */
#pragma once

#include "state/thread.h"

/* How one user's holds have fared since the last that found the GPU idle. It begins as zeroes. */
struct tries {
    _Atomic uint64_t next_try;    /* Nothing is tried before this, */
    _Atomic uint64_t next_glance; /* nor before this, unless the program has waited meanwhile. */
    _Atomic uint64_t next_wait;
    _Atomic unsigned glances;
    _Atomic unsigned waits;
    _Atomic uint32_t program_waits;
};

enum patience {
    NOT_NOW,
    GLANCE, /* It lets go unless the GPU is idle, or all but. */
    WAIT,
};
/* What may be tried now, without slowing the program by trying too often. */
enum patience hold_patience(const struct tries *tries);
/* The program has itself waited for the GPU, which makes this a good moment for a glance. */
void hold_note_wait(void);

/* In a capture the GPU cannot be asked as a whole, so HOLD_CAPTURING says only that the streams
 * which we know are idle. */
enum hold { HOLD_IDLE, HOLD_CAPTURING, HOLD_BUSY };

/* Whatever it returns, hold_end must follow. */
enum hold hold_begin(struct tries *tries, enum patience patience);
/* Records the pause that began at `since`, and what it was for. */
void hold_end(const char *purpose, uint64_t since);

/* While the GPU drains, only calls that would give it more work are held. */
enum { NOTHING_HELD, WORK_HELD, ALL_HELD };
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
