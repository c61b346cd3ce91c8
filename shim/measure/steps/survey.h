/* Judges whether a kernel that keeps coming back does so once in each step, or belongs to layers,
 * loading or autotuning. Call it under the lock of steps.c. cushim/analysis/steps/choice.py weighs
 * the same evidence with hindsight, and docs/steps.md gives the reasons. */
#pragma once

#include "measure/steps/table.h"

/* For each thing that can happen, the position of the latest launch that it preceded or was. */
struct signs {
    uint64_t wait;
    uint64_t upload;
    uint64_t download;
    uint64_t graph;
    uint64_t stray; /* a launch by neither of the two threads that hand the work to each other */
    uint64_t hand_over; /* The launch before was another thread's. */
    uint64_t telling;   /* Any of the above happened, other than an upload. */
    uint64_t new_kernel;
    uint64_t update; /* An optimizer's kernel was launched. */
    struct tally tally;
};

/* Why a cycle is taken for the step, from the weakest reason to the strongest: it only lasts, it
 * has a loop of layers inside, or it has a graph launch, a wait or a hand-over. */
enum evidence { EVIDENCE_NONE, EVIDENCE_LASTS, EVIDENCE_NESTS, EVIDENCE_TELLS };

/* What a candidate's last turn held. That turn is the launches since the candidate last came. */
struct survey {
    enum evidence evidence;
    struct recurrence *lead; /* The landmark that began the first turn. */
    uint32_t kernels;
    uint32_t known;         /* How many of its kernels are in the current loop. */
    uint32_t known_earlier; /* How many are in the loop before the current one. */
    uint32_t turns;         /* How many will have ended at the lead's next or present launch. */
    bool graph;
    bool hands_over;
    bool has_layers;
    bool has_optimizer; /* by the name of a kernel, and not only in some turns */
};

/* Whether a kernel comes once in each of the candidate's turns. */
typedef bool landmark_test(const struct recurrence *kernel, const struct recurrence *candidate);
/* This one goes by the kernel's distances. */
landmark_test survey_is_landmark;

/* The candidate must be the kernel that was just launched. `loop` is the current loop's number, or
 * 0 if there is none, and `nests` says that the current loop lies inside the candidate's turn. */
struct survey survey_turn(struct recurrence *candidate, const struct signs *signs, uint32_t loop,
                          bool nests);
/* The same for a candidate that outer.c has found to be the step. */
struct survey survey_outer_turn(struct recurrence *candidate, const struct signs *signs,
                                landmark_test *is_landmark);
/* Puts the turn's kernels in this loop, less an optimizer that only some turns have, and chooses
 * its tail kernels. */
void survey_assign(const struct recurrence *candidate, const struct survey *survey, uint32_t loop,
                   landmark_test *is_landmark);
