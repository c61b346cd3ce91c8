/* The loop that has been found. loop.c owns it, and micro.c changes it when its turns prove to be
 * micro-batches. Use it under the lock of steps.c. */
#pragma once

#include "measure/steps/survey.h"

struct loop {
    uint32_t number; /* Loops are numbered from 1. It is 0 until one is found. */
    enum evidence evidence;
    uint32_t kernels;
    uint32_t period;
    uint32_t micro_batches;
    uint32_t inner_micro_batches; /* in one turn, if the loop was found around another */
    uint64_t step;                /* The number of the step in progress, from 1. */
    uint64_t step_start;          /* The position of that step's first launch. */
    uint32_t inside;              /* The set of earlier loops that lie inside it; see outer.h. */
    bool may_vary;      /* It was found by the order of its kernels, whatever its lengths. */
    bool has_optimizer; /* Each turn, as it was found, has one. So they are no micro-batches. */
    bool graph;
    bool hands_over;
    bool resumed;      /* It is an earlier loop, which goes on after an interlude. */
    bool was_usual;    /* The step that ended last had about the usual length. */
    bool is_interlude; /* It is a part of the loop before it, as evaluation is of training. */
    uint64_t undecided_until; /* Before this step, its turns may yet prove to be micro-batches. */
};

extern struct loop loop;

static inline bool is_undecided(void)
{
    return loop.step < loop.undecided_until;
}

/* No other loop displaces one that trains, unless it trains too or replays graphs, which may. */
static inline bool may_train(void)
{
    return loop.has_optimizer || loop.hands_over || loop.graph || loop.micro_batches > 1;
}
