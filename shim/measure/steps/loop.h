/* Finds the program's loop in its launches, and follows it. Call it under the lock of steps.c.
 *
 * A step begins at the lead, a kernel that comes once in each step, provided that a tail kernel has
 * come since the last lead. Tail kernels come late in a step, so evaluation, which has only the
 * early part, is not counted as a step. */
#pragma once

#include "measure/steps/found.h"

/* Whether a launch begins a step. The last two values announce the first step after the period has
 * changed, and the first step of a loop that has just been found. */
enum boundary { BOUNDARY_NONE, BOUNDARY_STEP, BOUNDARY_NEW_PERIOD, BOUNDARY_NEW_LOOP };

/* What the search has seen, from which the report explains a trigger that never fired. */
struct search {
    uint64_t launches;
    uint64_t kernels;
    /* The longest repetition that was not accepted as a loop. */
    uint32_t best_period;
    uint32_t best_turns;
};

extern struct search search;

enum sign {
    SIGN_WAIT = 1,
    SIGN_UPLOAD = 2,
    SIGN_DOWNLOAD = 4,
    SIGN_GRAPH = 8,
    SIGN_HAND_OVER = 16
};

/* Call it for each launch. `happened` is a mask of the signs seen since the launch before.
 * Without a name, the handle must still be valid, so that the driver can be asked. */
enum boundary loop_launch(uint64_t handle, const char *name, unsigned happened,
                          struct in_thread in_thread);
