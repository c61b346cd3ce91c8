/* Whether a kernel that keeps coming back marks a step, and not a layer, loading or autotuning.
 * Under the lock of steps.c. reports/steps_choice.py weighs the same evidence with hindsight, and
 * docs/steps.md gives the reasons. */
#pragma once

#include "measure/steps/table.h"

#define FEW_LAUNCHES 4
#define RICH_KERNELS 8

/* For each thing that can happen, the position of the latest launch that it preceded or was. */
struct signs {
    uint64_t wait;
    uint64_t upload;
    uint64_t download;
    uint64_t graph;
    uint64_t hand_over; /* to another thread */
    uint64_t telling;   /* any of those but an upload */
    uint64_t new_kernel;
};

enum evidence { EVIDENCE_NONE, EVIDENCE_LASTS, EVIDENCE_NESTS, EVIDENCE_TELLS };

/* The last turn of a candidate: the launches since it last came. */
struct survey {
    enum evidence evidence;
    struct recurrence *lead; /* the landmark that began the first turn */
    uint32_t kernels;
    uint32_t known;         /* of those, the ones in the loop so far */
    uint32_t known_earlier; /* in the one before it */
    uint32_t turns;         /* that will have ended when the lead comes next, or has just come */
    bool graph;
    bool hands_over;
};

/* The candidate is the latest launch. `loop` numbers the loop so far, or is 0; `nests` says that
 * it lies inside this turn. */
struct survey survey_turn(struct recurrence *candidate, const struct signs *signs, uint32_t loop,
                          bool nests);
/* Gives the turn's kernels their parts in this loop. */
void survey_assign(const struct recurrence *candidate, struct recurrence *lead, uint32_t loop);
