/* Decides between a loop and a cycle around it. Both finders of steps ask here: the one with
 * hindsight, in cushim/analysis/steps/outer.py, does so through ctypes. Any thread.
 *
 * A step is the shortest period that holds a whole pass through the model and, if the program
 * trains, an update by each optimizer. So the cycle around a loop is the step if it adds a part of
 * the model or of training, and is not if it only adds logging, evaluation or another prompt. */
#pragma once

#include "base/proxy.h"

/* What one turn of the inner loop holds. It has no kernels if none was found. Every field has 32
 * bits, for ctypes' sake. */
struct inner_turn {
    uint32_t launches;
    uint32_t kernels;
    uint32_t waits;
    uint32_t has_graph;
    uint32_t has_layers;    /* a loop of its own, over much of the turn */
    uint32_t hand_overs;    /* between threads, as to PyTorch's for the backward pass and back */
    uint32_t elsewhere;     /* How many launches come from another thread than the turn's first. */
    uint32_t has_optimizer; /* in every turn */
};

/* What one turn of the cycle around it holds. Its own kernels are those that the inner loop lacks.
 */
struct outer_turn {
    uint32_t launches;
    uint32_t launches_before; /* in the turn before */
    uint32_t waits;
    uint32_t hand_overs;
    uint32_t elsewhere; /* 0 if a third thread has spoilt the count */
    uint32_t own_kernels;
    uint32_t own_landmarks; /* These come once in each turn. */
    uint32_t own_elsewhere; /* These come from another thread than the inner loop's first. */
    uint32_t own_optimizers;
    uint32_t own_graphs;
    uint32_t own_repeated_graphs; /* These come more than once in a turn. */
    uint32_t is_regular; /* It has had three turns, and all but the first were of one length. */
};

CUSHIM_EXPORT bool cushim_outer_is_step(const struct inner_turn *inner,
                                        const struct outer_turn *outer);
CUSHIM_EXPORT bool cushim_names_optimizer(const char *kernel);
