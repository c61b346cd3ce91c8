#include "measure/steps/micro.h"

#define HISTORY 256 /* turns; twice the most micro-batches that can be told */
#define PLAUSIBLE_MICRO_BATCHES 8

static uint32_t lengths[HISTORY];
static uint64_t lengths_known;
static uint32_t first_length;
static uint32_t second_length;
static uint32_t rare_kernels; /* in this turn, that came as many turns ago as the time before */
static uint32_t rare_gap;
static bool was_uneven;

static uint32_t length_ago(uint64_t turns)
{
    return lengths[(lengths_known - 1 - turns) % HISTORY];
}

/* The first micro-batch has no gradients to add to, and so is shorter than the second. */
static uint64_t hold_for(const struct recurrence *lead, const struct survey *survey,
                         uint64_t new_kernel)
{
    bool lengthens = lead->opening[0] + FEW_LAUNCHES <= lead->opening[1];
    if (lead->count > lead->streak + 2) {
        /* The optimizer's first step, in which it makes its state, may have broken the streak. */
        lengthens |= lead->opening[1] + FEW_LAUNCHES <= lead->opening[2];
        return lengthens && survey->hands_over ? 2 * (uint64_t)lead->count + 2 : 0;
    }
    if (lead->count != lead->streak + 1 || !lengthens) {
        return 0;
    }
    bool optimizer_came = new_kernel > lead->first + lead->opening[0];
    bool even = lead->opening[1] == lead->opening[2];
    if (survey->hands_over) {
        return even || optimizer_came ? HISTORY / 4 + 2 : 0;
    }
    return even && new_kernel + lead->gap < lead->last ? 6 : 0;
}

uint64_t micro_begin(const struct survey *survey, uint64_t new_kernel)
{
    first_length = survey->lead->first_gap;
    second_length = survey->lead->opening[1];
    lengths_known = rare_kernels = 0;
    was_uneven = false;
    return hold_for(survey->lead, survey, new_kernel);
}

void micro_note_rare(struct recurrence *kernel)
{
    uint32_t before = kernel->long_gap;
    kernel->long_gap = kernel->gap;
    if (is_held() || (before && is_alike(before, kernel->gap))) {
        rare_kernels++;
        rare_gap = kernel->gap;
    }
}

/* How many steps the rare kernels skip, if the steps between look like micro-batches; or 0. */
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
    if (is_held() && loop.step % size == 0 && length_ago(size - 1) == first_length) {
        return rare_kernels >= 2 || (size > 2 && length_ago(size - 2) == second_length) ? size : 0;
    }
    uint32_t longer = 0;
    for (uint32_t ago = 0; ago < size; ago++) {
        if (lengths_known < UINT64_C(2) * size || length_ago(ago) != length_ago(ago + size)) {
            return 0;
        }
        longer += length_ago(ago) >= least + FEW_LAUNCHES;
    }
    /* Logging makes one step longer. Where gradients are added up, all but one are. */
    bool adds_up = size > 2 && longer == size - 1 &&
                   (loop.hands_over || (size <= PLAUSIBLE_MICRO_BATCHES && length_ago(0) > least));
    bool plausible = !loop.hands_over && size <= PLAUSIBLE_MICRO_BATCHES && rare_kernels >= 2 &&
                     (most - least <= loop.period / 4 || most - least <= 4 * rare_kernels);
    return loop.step <= UINT64_C(5) * size && (adds_up || plausible) ? size : 0;
}

/* The optimizer's kernels become the only witnesses, so that micro-batches are no steps. */
__attribute__((cold)) static void promote(uint32_t size)
{
    loop.step /= size;
    for (struct recurrence *kernel = recurrences; kernel < recurrences + recurrence_count;
         kernel++) {
        bool rare = kernel->last > loop.step_start && kernel->long_gap &&
                    kernel->last - kernel->first >= kernel->long_gap &&
                    is_alike(kernel->long_gap, rare_gap);
        if (kernel->part != PART_LEAD) {
            kernel->part = rare ? PART_WITNESS : PART_NONE;
        }
    }
    loop.period = 0;
    for (uint32_t ago = 0; ago < size; ago++) {
        loop.period += length_ago(ago);
    }
    loop.micro_batches = size;
    loop.held_until = 0;
}

bool micro_end_turn(uint32_t length, bool interrupted)
{
    lengths[lengths_known++ % HISTORY] = length;
    if (is_held() && !was_uneven && length != second_length) {
        was_uneven = true;
        loop.held_until = 2 * loop.step + 2; /* by then the optimizer will have come again */
    }
    uint32_t size = rare_kernels && !interrupted ? count_micro_batches() : 0;
    if (size) {
        promote(size);
    }
    rare_kernels = 0;
    return size;
}
