#include "measure/steps/outer.h"

#include "measure/steps/thresholds.h"

static struct inner {
    struct inner_turn turn;
    uint32_t thread; /* that launches its lead */
} inners[LOOPS_REMEMBERED];

/* Returns the set of loops that have most of their kernels among those launched after `start`. */
static uint32_t loops_since(uint64_t start)
{
    uint32_t present[LOOPS_REMEMBERED] = {0};
    EACH_KERNEL_SINCE (kernel, start) {
        for (uint32_t rest = kernel->loops; rest; rest &= rest - 1) {
            present[__builtin_ctz(rest)]++;
        }
    }
    uint32_t set = 0;
    for (uint32_t i = 0; i < LOOPS_REMEMBERED; i++) {
        set |= present[i] && 3 * present[i] >= 2 * inners[i].turn.kernels ? bit_of_loop(i) : 0;
    }
    return set;
}

static bool is_much_longer(uint64_t length, uint64_t period)
{
    return 2 * length >= OUTER_PERIOD_HALVES * period;
}

uint32_t outer_remember(uint32_t number, uint64_t start, struct inner_turn turn, uint32_t thread)
{
    uint32_t own = bit_of_loop(number);
    EACH_KERNEL_SINCE (kernel, 0) {
        bool belongs = kernel->last > start && (turn.has_optimizer || !kernel->is_optimizer);
        kernel->loops = belongs ? kernel->loops | own : kernel->loops & ~own;
        turn.kernels += belongs;
    }
    inners[number % LOOPS_REMEMBERED] = (struct inner){turn, thread};
    uint32_t inside = 0;
    for (uint32_t rest = loops_since(start); rest; rest &= rest - 1) {
        const struct inner_turn *other = &inners[__builtin_ctz(rest)].turn;
        if (other->kernels < turn.kernels && is_much_longer(turn.launches, other->launches)) {
            inside |= rest & -rest;
        }
    }
    return inside;
}

bool outer_is_landmark(const struct recurrence *kernel, const struct recurrence *candidate)
{
    uint64_t middle = candidate->last - candidate->gap;
    uint64_t start = middle - candidate->gap_before;
    uint64_t previous = kernel->last - kernel->gap;
    return kernel->count >= 2 && kernel->last > middle && previous <= middle && previous > start &&
           (kernel->count == 2 || previous - kernel->gap_before <= start);
}

/* An epoch holds evaluation's loop as well as training's, and must be judged against the latter. */
static const struct inner *richest_loop_since(uint64_t start)
{
    const struct inner *richest = NULL;
    for (uint32_t rest = loops_since(start); rest; rest &= rest - 1) {
        const struct inner *inner = &inners[__builtin_ctz(rest)];
        richest = !richest || inner->turn.kernels > richest->turn.kernels ? inner : richest;
    }
    return richest;
}

/* Turns with a backward pass each, to which the cycle adds only an update, are micro-batches. */
static uint32_t count_micro_batches(const struct inner_turn *inner, const struct outer_turn *outer)
{
    if (!outer->own_optimizers || inner->has_optimizer || outer->own_elsewhere >= FEW_LAUNCHES) {
        return 1;
    }
    uint32_t turns = inner->hand_overs ? outer->hand_overs / inner->hand_overs
                                       : (outer->launches + inner->launches / 2) / inner->launches;
    bool adds_little = inner->hand_overs || 3 * outer->own_kernels < inner->kernels;
    bool fill_it = is_alike((uint64_t)turns * inner->launches, outer->launches) &&
                   is_alike(outer->launches_before, outer->launches);
    return adds_little && fill_it ? turns : 1;
}

uint32_t outer_judge(const struct recurrence *candidate, const struct signs *signs, bool alone)
{
    uint64_t middle = candidate->last - candidate->gap;
    const struct inner *inner = richest_loop_since(middle);
    uint32_t inner_bit = inner ? bit_of_loop((uint32_t)(inner - inners)) : 0;
    static const struct inner none = {.turn.launches = 1};
    inner = inner || !alone ? inner : &none;
    if (!inner || !is_much_longer(candidate->gap, inner->turn.launches) ||
        !is_much_longer(candidate->gap_before, inner->turn.launches)) {
        return 0;
    }
    struct outer_turn turn = {
        .launches = candidate->gap,
        .launches_before = candidate->gap_before,
        .waits = candidate->in_gap.waits,
        .hand_overs = candidate->in_gap.hand_overs,
        .elsewhere = signs->stray > middle ? 0 : outer_elsewhere(candidate, inner->thread),
        .own_landmarks = candidate->is_pair,
        .is_regular = candidate->streak >= 3 &&
                      candidate->streak + 2 + candidate->is_pair >= candidate->count,
    };
    uint32_t kernels = 0;
    uint32_t changed = 0;
    uint32_t strangers = 0;
    EACH_KERNEL_SINCE (kernel, middle - candidate->gap_before) {
        kernels += kernel->last > middle;
        if (kernel->last <= middle || kernel->first > middle) {
            changed++;
        } else if (!(kernel->loops & inner_bit)) {
            bool is_landmark = outer_is_landmark(kernel, candidate);
            turn.own_kernels++;
            turn.own_landmarks += is_landmark;
            turn.own_elsewhere += kernel->thread_last.thread != inner->thread;
            turn.own_optimizers += kernel->is_optimizer;
            turn.own_graphs += kernel->is_graph;
            turn.own_repeated_graphs += kernel->is_graph && kernel->last - kernel->gap > middle;
            strangers += !is_landmark && kernel->last - kernel->gap <= middle;
        }
    }
    /* A kernel that comes twice in a step, or with some shapes only, has the others against it. */
    bool is_cycle = SAME_KERNELS_DIVISOR * changed <= kernels && turn.own_landmarks > 2 * strangers;
    /* In the first pass those others have yet to come back, so its halves must be more alike. */
    bool no_fluke = candidate->count > 3 ? turn.own_landmarks >= MANY_LANDMARKS || !changed
                                         : turn.own_landmarks >= MANY_LANDMARKS &&
                                               SAME_KERNELS_DIVISOR * changed <= turn.own_kernels;
    bool is_step = is_cycle && no_fluke && cushim_outer_is_step(&inner->turn, &turn);
    return is_step ? count_micro_batches(&inner->turn, &turn) : 0;
}
