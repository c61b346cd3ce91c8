/* Opens and closes windows, and numbers launches. Any thread, but not a signal handler.
 * Its lock is held only for book-keeping, never across a call to CUDA or CUPTI. */
#pragma once

#include "base/sys.h"
#include "config/config.h"

enum phase { PHASE_OFF, PHASE_ARMED, PHASE_OPEN, PHASE_DONE };

extern _Atomic uint32_t window_current;  /* the open window, or 0 */
extern _Atomic uint32_t window_triggers; /* the triggers that can fire now */
/* How often a window has opened or closed. It is odd while one is open. */
extern _Atomic uint32_t window_edges;

/* The window that opened last, or 0. */
static inline uint32_t window_newest(void)
{
    return (window_edges + 1) / 2;
}

void window_arm(void);
/* Counts a launch, and returns the window that it belongs to, or 0. */
uint32_t window_admit_launch(const struct cushim_call *call);
/* Call this once launches have come to need more than counting; see lease.h. */
void window_revoke_leases(void);
/* Counts a match for each of these triggers that can fire now. Returns whether one did. */
bool window_match(uint32_t triggers);
/* Fires the time: triggers that are due, and returns when the next one will be. */
uint64_t window_check_time(void);

/* These fire whatever the triggers are, and return false if there was nothing to do. */
bool window_open(const char *reason);
bool window_close(const char *reason);
/* Opens a window that is dated back to that time, and that many launches. Returns it, or 0. */
uint32_t window_open_since(const char *reason, uint64_t time, uint64_t earlier_launches);
/* Records that these windows were set-up, or on an inner loop, closes the last if need be, and arms
 * the triggers as if they had not been. Returns false if no more may open. */
bool window_rearm(uint32_t first, uint32_t last, bool is_inner);
/* Closes the open window, if any, and opens no more. */
void window_finish(const char *reason);
/* Does the same as the process ends, and queues the events that explain triggers which never fired.
 */
void window_exit(void);
/* Once the last window's records are written, gives its slots back to the real functions. */
void window_retire(void);

struct window_status {
    enum phase phase;
    uint32_t windows;
    uint64_t launches;
};
struct window_status window_status(void);
void window_after_fork(void);
