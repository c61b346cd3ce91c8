/* Finds the program's loop in its launches, and follows it. Under the lock of steps.c.
 *
 * A step begins at the lead, a kernel that comes once in each, if a witness has come since the last
 * one. Witnesses come late in a step, so evaluation, which has only the early part, is no step. */
#pragma once

#include "measure/steps/survey.h"

struct loop {
    uint32_t number; /* from 1; 0 until one is found */
    enum evidence evidence;
    uint32_t kernels;
    uint32_t period;
    uint32_t micro_batches;
    uint64_t step;       /* the one in progress, from 1 */
    uint64_t step_start; /* its position */
    bool graph;
    bool hands_over;
    bool resumed;        /* so the loop before it was an interlude */
    bool was_usual;      /* the step before it was */
    bool is_interlude;   /* it is a part of the loop before it, as evaluation is of training */
    uint64_t held_until; /* up to this step, they may yet prove to be micro-batches */
};

/* What a launch was. The last two are the first step that is known of its kind. */
enum boundary { BOUNDARY_NONE, BOUNDARY_STEP, BOUNDARY_NEW_PERIOD, BOUNDARY_NEW_LOOP };

struct search {
    uint64_t launches;
    uint64_t kernels;
    uint32_t best_period; /* of the longest repetition that was turned down */
    uint32_t best_turns;
};

extern struct loop loop;
extern struct search search;

enum sign {
    SIGN_WAIT = 1,
    SIGN_UPLOAD = 2,
    SIGN_DOWNLOAD = 4,
    SIGN_GRAPH = 8,
    SIGN_HAND_OVER = 16
};

/* `happened` has the signs since the last launch. */
enum boundary loop_launch(uint64_t handle, unsigned happened, struct in_thread in_thread);
