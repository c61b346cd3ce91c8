#include "measure/steps/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "base/sys.h"
#include "measure/steps/thresholds.h"

/* An attack, a critic or an adaptation takes a few backward passes for each update. Training that
 * goes on for more turns than this before something else comes is whole in itself. */
#define MOST_TRAINING_TURNS 16
/* A pass through dense layers waits only at its end. One that waits more often than once in this
 * many launches is itself a layer, which loops over experts, images or a solver's iterations. */
#define LAUNCHES_PER_WAIT 32
/* A loss, a backward pass and an update have many kernels that come once. Another shape has few. */
#define LANDMARKS_OF_TRAINING 8
/* Another shape changes a backward pass by fewer launches than its length divided by this. */
#define OTHER_PASS_DIVISOR 5
/* There is a graph for what precedes the loops, for a second loop, and for what follows each. */
#define GRAPHS_OF_A_STEP 4

static bool has_any(const char *name, const char *const *words, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        found = found || strcasestr(name, words[i]);
    }
    return found;
}

bool cushim_names_optimizer(const char *kernel)
{
    static const char *const updates[] = {"multi_tensor_apply", "adam", "sgd", "optimizer"};
    /* These measure, clip and unscale gradients, which may happen in any turn. */
    static const char *const helpers[] = {"NormFunctor", "ScalarTensorFunctor", "unscale"};
    return has_any(kernel, updates, COUNT_OF(updates)) &&
           !has_any(kernel, helpers, COUNT_OF(helpers));
}

/* Evaluation has no backward pass, and a batch of another shape has much the usual one. */
static bool has_another_backward_pass(const struct inner_turn *inner,
                                      const struct outer_turn *outer)
{
    if (!inner->hand_overs || !inner->elsewhere || !outer->elsewhere ||
        outer->launches != outer->launches_before) {
        return false;
    }
    int64_t usual = (int64_t)(outer->hand_overs / inner->hand_overs) * inner->elsewhere;
    return outer->hand_overs % inner->hand_overs ||
           OTHER_PASS_DIVISOR * llabs(outer->elsewhere - usual) > inner->elsewhere;
}

/* Training that is only a part of the step, as a GAN's critic is. A task that is drawn at random
 * has a head of its own too, but does not come regularly. */
static bool adds_to_training(const struct inner_turn *inner, const struct outer_turn *outer)
{
    return outer->launches / inner->launches <= MOST_TRAINING_TURNS &&
           (outer->is_regular || !inner->has_optimizer) &&
           (has_another_backward_pass(inner, outer) ||
            (3 * outer->own_kernels >= inner->kernels && outer->own_landmarks >= MANY_LANDMARKS &&
             (outer->own_elsewhere || outer->own_optimizers)));
}

/* A compiled step whose loops the host drives, as in JAX, is a fixed series of many graphs. A
 * prompt's graphs come once each, and evaluation and a last short batch have only one apiece. */
static bool is_compiled_step(const struct outer_turn *outer)
{
    return outer->launches == outer->launches_before && outer->own_graphs >= GRAPHS_OF_A_STEP &&
           outer->own_repeated_graphs;
}

bool cushim_outer_is_step(const struct inner_turn *inner, const struct outer_turn *outer)
{
    /* With no loop inside, and no steady length, only an update tells a step from chance. */
    if (!inner->kernels) {
        return outer->own_optimizers && outer->own_landmarks >= MANY_LANDMARKS;
    }
    /* The cycle trains, and the loop does not. */
    if ((outer->own_optimizers && !inner->has_optimizer) ||
        (outer->own_elsewhere >= RICH_KERNELS && !inner->hand_overs)) {
        return true;
    }
    /* One graph can hold any number of kernels, so their numbers say nothing. */
    if (inner->has_graph) {
        return is_compiled_step(outer);
    }
    if (outer->own_kernels >= 2 * inner->kernels && outer->own_landmarks >= MANY_LANDMARKS) {
        return true;
    }
    if (inner->hand_overs || (inner->has_optimizer && inner->kernels >= RICH_KERNELS)) {
        return adds_to_training(inner, outer);
    }
    /* The loop is a pass through a model, so only what is as rich as training can count. */
    if (inner->has_layers && inner->waits * LAUNCHES_PER_WAIT <= inner->launches) {
        return 2 * outer->own_kernels >= inner->kernels &&
               outer->own_landmarks >= LANDMARKS_OF_TRAINING;
    }
    if (outer->own_kernels >= FEW_LAUNCHES) {
        return true;
    }
    /* A few kernels are no model. But a sum that is read now and then is only logging. */
    bool only_logs = outer->waits && !inner->waits;
    return inner->kernels < RICH_KERNELS && outer->own_kernels >= 2 && !only_logs;
}
