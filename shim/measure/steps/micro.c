#include "measure/steps/micro.h"

#include "measure/steps/thresholds.h"

/* The lengths of this many turns are kept. Two steps are compared, so at most half as many
 * micro-batches can be recognised. */
#define HISTORY 256
/* When the first turns look like micro-batches, no step is announced before this turn, so that the
 * optimizer can show itself. A backward thread makes training likely, and earns the longer wait. */
#define UNDECIDED_TURNS 6
#define UNDECIDED_TURNS_IF_THREADED (HISTORY / 4 + 2)
/* An optimizer comes from the first step on, so a pattern that appears only after this many of its
 * own periods is something else. */
#define STEPS_TO_PROMOTE UINT64_C(5)
/* An optimizer launches each of its kernels a few times at most, whereas evaluation adds many
 * launches with few kernels of its own. */
#define LAUNCHES_PER_RARE_KERNEL 4

/* Adding up gradients takes a launch for each parameter, which is at least one launch in this many.
 * A smaller difference comes from the data. */
#define LAUNCHES_PER_GRADIENT 128

static uint32_t lengths[HISTORY];
static uint64_t lengths_known;
static uint32_t first_length;
static uint32_t second_length;
/* How many kernels of this turn skipped as many turns as they did the time before. */
static uint32_t rare_kernels;
static uint32_t rare_gap;
static bool was_uneven;

static uint32_t length_ago(uint64_t turns)
{
    return lengths[(lengths_known - 1 - turns) % HISTORY];
}

/* Returns the turn before which no step is announced, or 0. The sign of micro-batches is that the
 * first has no gradients to add to, and so is shorter than the second. */
static uint64_t turns_to_decide(const struct recurrence *lead, const struct survey *survey,
                                uint64_t new_kernel)
{
    if (survey->has_optimizer) {
        return 0;
    }
    uint32_t adds = lead->gap / LAUNCHES_PER_GRADIENT > FEW_LAUNCHES
                        ? lead->gap / LAUNCHES_PER_GRADIENT
                        : FEW_LAUNCHES;
    bool lengthens = lead->opening[0] + adds <= lead->opening[1];
    if (lead->count > lead->streak + 2) {
        /* The optimizer's first step, in which it makes its state, may have broken the streak. */
        lengthens |= lead->opening[1] + adds <= lead->opening[2];
        return lengthens && survey->hands_over ? 2 * (uint64_t)lead->count + 2 : 0;
    }
    if (lead->count != lead->streak + 1 || !lengthens) {
        return 0;
    }
    bool optimizer_came = new_kernel > lead->first + lead->opening[0];
    bool even = lead->opening[1] == lead->opening[2];
    if (survey->hands_over) {
        return even || optimizer_came ? UNDECIDED_TURNS_IF_THREADED : 0;
    }
    return even && new_kernel + lead->gap < lead->last ? UNDECIDED_TURNS : 0;
}

uint64_t micro_begin(const struct survey *survey, uint64_t new_kernel)
{
    first_length = survey->lead->first_gap;
    second_length = survey->lead->opening[1];
    lengths_known = rare_kernels = 0;
    was_uneven = false;
    return turns_to_decide(survey->lead, survey, new_kernel);
}

void micro_note_rare(struct recurrence *kernel)
{
    uint32_t before = kernel->long_gap;
    kernel->long_gap = kernel->gap;
    if (is_undecided() || (before && is_alike(before, kernel->gap))) {
        rare_kernels++;
        rare_gap = kernel->gap;
    }
}

/* Returns how many turns the rare kernels skip if those look like micro-batches, and else 0. */
static uint32_t count_micro_batches(void)
{
    uint32_t size = 0;
    uint64_t total = 0;
    uint32_t least = UINT32_MAX;
    uint32_t most = 0;
    while (size < lengths_known && size < HISTORY / 2 && total + loop.period / 2 < rare_gap) {
        uint32_t length = length_ago(size++);
        total += length;
        least = length < least ? length : least;
        most = length > most ? length : most;
    }
    if (size < 2 || total + loop.period / 2 < rare_gap || least + FEW_LAUNCHES > most) {
        return 0;
    }
    if (is_undecided() && loop.step % size == 0 && length_ago(size - 1) == first_length) {
        return rare_kernels >= 2 || (size > 2 && length_ago(size - 2) == second_length) ? size : 0;
    }
    uint32_t longer = 0;
    for (uint32_t ago = 0; ago < size; ago++) {
        if (lengths_known < UINT64_C(2) * size || length_ago(ago) != length_ago(ago + size)) {
            return 0;
        }
        longer += length_ago(ago) >= least + FEW_LAUNCHES;
    }
    /* Logging makes one turn longer. Where gradients are added up, all but one are. */
    bool adds_up = size > 2 && longer == size - 1 &&
                   (loop.hands_over || (size <= PLAUSIBLE_MICRO_BATCHES && length_ago(0) > least));
    bool plausible = !loop.hands_over && size <= PLAUSIBLE_MICRO_BATCHES && rare_kernels >= 2 &&
                     (most - least <= loop.period / ALIKE_DIVISOR ||
                      most - least <= LAUNCHES_PER_RARE_KERNEL * rare_kernels);
    return loop.step <= STEPS_TO_PROMOTE * size && (adds_up || plausible) ? size : 0;
}

/* The optimizer's kernels become the only tail kernels, so that a micro-batch is not a step. */
__attribute__((cold)) static void promote(uint32_t size)
{
    loop.step /= size;
    for (struct recurrence *kernel = recurrences; kernel < recurrences + recurrence_count;
         kernel++) {
        bool rare = kernel->last > loop.step_start && kernel->long_gap &&
                    kernel->last - kernel->first >= kernel->long_gap &&
                    is_alike(kernel->long_gap, rare_gap);
        if (kernel->part != PART_LEAD) {
            kernel->part = rare ? PART_TAIL : PART_NONE;
        }
    }
    loop.period = 0;
    for (uint32_t ago = 0; ago < size; ago++) {
        loop.period += length_ago(ago);
    }
    loop.micro_batches = size;
    loop.undecided_until = 0;
}

bool micro_end_turn(uint32_t length, bool interrupted)
{
    lengths[lengths_known++ % HISTORY] = length;
    if (is_undecided() && !was_uneven && length != second_length) {
        was_uneven = true;
        /* By then the optimizer will have come again. */
        loop.undecided_until = 2 * loop.step + 2;
    }
    uint32_t size = rare_kernels && !interrupted ? count_micro_batches() : 0;
    if (size) {
        promote(size);
    }
    rare_kernels = 0;
    return size;
}
