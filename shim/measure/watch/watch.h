/* --watch, on the program's threads: each piece of work goes into its thread's ring, and a mark
 * follows some. Nothing here waits, except for the disk after a fault.
 *
 * poll.c looks at the marks and has replay.c read the rings. Both write on the board (board.h),
 * from which judge.c finds hangs and stalls, and seconds.c makes the records. */
#pragma once

#include "base/proxy.h"

/* These go around each wrapped driver call. If the first sets `watched`, the second adds the call
 * to the ring, and `start` must be set in between. */
void watch_enter(struct cushim_call *call);
void watch_leave(struct cushim_call *call, int status, bool for_slow_step);
