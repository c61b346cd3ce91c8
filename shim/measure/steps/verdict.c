#include "measure/steps/verdict.h"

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

bool cushim_names_optimizer(const char *kernel)
{
    static const char *const words[] = {"multi_tensor_apply", "adam", "sgd", "optimizer"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        found = found || strcasestr(kernel, words[i]);
    }
    return found;
}

/* Training that is only a part of the step, as a GAN's critic is. */
static bool adds_to_training(const struct inner_turn *inner, const struct outer_turn *outer)
{
    if (outer->launches / inner->launches > MOST_TRAINING_TURNS) {
        return false;
    }
    /* Evaluation has no backward pass, and a batch of another shape takes a usual turn's place. */
    uint32_t over = outer->launches % inner->launches;
    bool another_pass = outer->own_elsewhere && outer->launches == outer->launches_before &&
                        over >= FEW_LAUNCHES && inner->launches - over >= FEW_LAUNCHES;
    return another_pass ||
           (3 * outer->own_kernels >= inner->kernels && outer->own_landmarks >= MANY_LANDMARKS &&
            (outer->own_elsewhere || outer->own_optimizers));
}

bool cushim_outer_is_step(const struct inner_turn *inner, const struct outer_turn *outer)
{
    /* The cycle trains, and the loop does not. */
    if ((outer->own_optimizers && !inner->has_optimizer) ||
        (outer->own_elsewhere >= RICH_KERNELS && !inner->hands_over)) {
        return true;
    }
    /* One graph can hold any number of kernels, so their numbers say nothing. */
    if (inner->has_graph) {
        return false;
    }
    if (outer->own_kernels >= 2 * inner->kernels && outer->own_landmarks >= MANY_LANDMARKS) {
        return true;
    }
    if (inner->hands_over || (inner->has_optimizer && inner->kernels >= RICH_KERNELS)) {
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
