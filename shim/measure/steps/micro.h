/* Tells micro-batches from steps, for loop.c. The loop that is found first may be that of the
 * micro-batches, and then the optimizer's kernels come only after every few of its turns. Call it
 * under the lock of steps.c. */
#pragma once

#include "measure/steps/found.h"

/* Micro-batches are recognised within five steps of at most 128 each, so none of this needs to be
 * called once a loop has had this many turns. */
#define LAST_PROMOTION 640

/* Call it for a loop that has just been found. It returns the loop's `undecided_until`. */
uint64_t micro_begin(const struct survey *survey, uint64_t new_kernel);
/* Call it for a kernel whose previous launch was more than a turn ago. */
void micro_note_rare(struct recurrence *kernel);
/* Call it as a turn ends. It returns true if it has joined the last few turns into one step, and
 * changed the loop to match. */
bool micro_end_turn(uint32_t length, bool interrupted);
