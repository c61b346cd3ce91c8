/* Looks for the cycle around the loops that have been found, which may be the true step. It goes by
 * the order of kernels and not by their distances, so that the inner loops' lengths may vary. Call
 * it under the lock of steps.c. */
#pragma once

#include "measure/steps/survey.h"
#include "measure/steps/verdict.h"

/* Loops are remembered by their numbers modulo this, so that a set of them fits in 32 bits. */
#define LOOPS_REMEMBERED 32

static inline uint32_t bit_of_loop(uint32_t number)
{
    return UINT32_C(1) << number % LOOPS_REMEMBERED;
}

/* How many launches of the kernel's latest gap were not made by that thread. */
static inline uint32_t outer_elsewhere(const struct recurrence *kernel, uint32_t thread)
{
    return kernel->thread_last.thread == thread ? kernel->gap - kernel->thread_gap
                                                : kernel->thread_gap;
}

/* Remembers a loop, whose kernels are those launched after `start`. It fills in the facts about
 * them, and returns the set of earlier loops that lie inside this one. */
uint32_t outer_remember(uint32_t number, uint64_t start, struct inner_turn turn, uint32_t thread);

/* The candidate has just been launched, for at least the third time. If its last turn is the
 * step, this returns how many micro-batches that has, and otherwise 0. With `alone`, the
 * turn need not hold a loop that was found before. */
uint32_t outer_judge(const struct recurrence *candidate, const struct signs *signs, bool alone);
landmark_test outer_is_landmark;
