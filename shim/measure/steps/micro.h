/* Tells micro-batches from steps, for steps_loop.c: the optimizer's kernels come only after every
 * few turns of the loop that is found first. Under the lock of steps.c. */
#pragma once

#include "measure/steps/loop.h"

#define LAST_PROMOTION 640 /* turns, after which none of this needs to be called */

static inline bool is_held(void)
{
    return loop.step < loop.held_until;
}

/* For a loop that has just been found. Returns what `held_until` should be. */
uint64_t micro_begin(const struct survey *survey, uint64_t new_kernel);
/* For a kernel that was last launched more than a step ago. */
void micro_note_rare(struct recurrence *kernel);
/* As a turn ends. Returns true if it has made a step of the last few, and changed the loop. */
bool micro_end_turn(uint32_t length, bool interrupted);
