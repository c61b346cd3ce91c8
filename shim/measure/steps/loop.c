#include "measure/steps/loop.h"

#include "dispatch/kernels.h"
#include "measure/steps/micro.h"
#include "measure/steps/outer.h"
#include "measure/steps/thresholds.h"

/* Evaluation and checkpoints come between steps, but are shorter than the training so far. A lesser
 * loop therefore takes over only after a silence of this many periods for each step so far, and
 * never after fewer than SHORTEST_PATIENCE periods. */
#define PATIENCE_PER_STEP 4
#define SHORTEST_PATIENCE 32
/* Where kernels come back within this many launches, a step may have no kernel of its own, so pairs
 * of them are followed too. It must be a power of two. */
#define CLOSE_BY 8
/* An unusual step adds two to the doubt and a usual one takes one off. From this much doubt on, a
 * usual step no longer shows that the loop goes on. */
#define MAX_DOUBT 4
/* Two alike gaps often come by chance, so a kernel is first considered at a streak of this many. */
#define FIRST_STREAK 3
/* A survey reads the whole table, so a growing streak is considered ever more rarely: at each turn
 * up to EARLY_STREAK, then at its multiples, and from LATE_STREAK on at the multiples of that. */
#define EARLY_STREAK 8
#define LATE_STREAK 64
/* So many equal gaps in a row are rare enough by chance to be worth a survey, whatever it costs. */
#define PROMISING_STREAK 5
/* Other surveys may read one row of the table for each launch, and this many rows in advance, so
 * that a program with no loop pays little for the search. */
#define SURVEY_CREDIT (INT64_C(1) << 20)

/* A step with inner loops of varying length may be this many times longer or shorter than usual. */
#define WIDEST_VARIATION 4

struct loop loop;
static struct loop earlier;
struct search search;

static struct signs signs;
static uint64_t previous_handle;
static uint32_t previous_gap;
/* The positions up to which surveys have spent their credit. Each size of period has its own, so
 * that the many short cycles inside a step cannot use up the step's. */
static uint64_t surveyed[32];
static uint64_t surveyed_outside;
static struct inner_turn usual_turn;
static uint32_t lead_thread;
static uint32_t working_thread;
static uint32_t resting_thread; /* It had the work before that one. */

static enum boundary announcement; /* What the next step's first launch will be reported as. */
static uint64_t last_usual;        /* The position at which the last usual step ended. */
static uint64_t previous_length;
static unsigned doubt;
static bool lead_is_pair;
static bool has_tail;
static bool tail_came;
static bool interrupted; /* The lead came before any tail kernel had. */

static bool may_accumulate(void)
{
    return loop.micro_batches == 1 && loop.step <= LAST_PROMOTION;
}

static inline bool is_lost(uint64_t gap)
{
    uint64_t silence = search.launches - last_usual;
    bool went_to_graphs = !loop.graph && signs.graph > last_usual;
    return !loop.number || went_to_graphs ||
           (silence > (loop.may_vary ? WIDEST_VARIATION + 1 : 2) * (uint64_t)loop.period &&
            silence > 2 * gap);
}

static bool spend(uint64_t *spent_until)
{
    if ((int64_t)(*spent_until - search.launches) > SURVEY_CREDIT) {
        return false;
    }
    *spent_until =
        (*spent_until > search.launches ? *spent_until : search.launches) + recurrence_count;
    return true;
}

static void remember_loop(void)
{
    usual_turn.launches = loop.period;
    loop.inside |=
        outer_remember(loop.number, search.launches - loop.period, usual_turn, lead_thread);
}

static void adopt(struct recurrence *candidate, const struct survey *survey, bool same,
                  landmark_test *is_landmark)
{
    struct recurrence *lead = survey->lead;
    uint32_t period = candidate->gap;
    uint64_t undecided_until = micro_begin(survey, signs.new_kernel);
    if (same) {
        loop.step += (search.launches - loop.step_start) / period;
        loop.period = period;
        loop.micro_batches = 1;
        announcement = announcement ? announcement : BOUNDARY_NEW_PERIOD;
    } else {
        /* After evaluation that was a loop of its own, training goes on counting its steps. */
        bool resumes =
            4 * survey->known_earlier > survey->kernels && is_alike(period, earlier.period);
        uint64_t steps_before = resumes ? earlier.step : 0;
        uint64_t turns = resumes ? lead->streak + (lead != candidate) : survey->turns;
        earlier = loop;
        loop = (struct loop){
            .number = loop.number + 1,
            .evidence = survey->evidence,
            .kernels = survey->kernels,
            .period = period,
            .micro_batches = 1,
            .inner_micro_batches = 1,
            .step = steps_before + turns,
            .graph = survey->graph,
            .has_optimizer = survey->has_optimizer,
            .resumed = resumes,
            .hands_over = survey->hands_over,
            .is_interlude = 2 * survey->known > survey->kernels && period < loop.period &&
                            survey->graph == loop.graph,
            .undecided_until = resumes ? 0 : undecided_until,
        };
        loop.step = loop.undecided_until ? lead->count - (lead == candidate) : loop.step;
        announcement = BOUNDARY_NEW_LOOP;
    }
    survey_assign(candidate, survey, loop.number, is_landmark);
    lead_thread = lead->thread_last.thread;
    /* They come in pairs, but one is counted a few launches late, and so perhaps in the next turn.
     */
    uint32_t hand_overs = candidate->in_gap.hand_overs;
    usual_turn = (struct inner_turn){
        .waits = candidate->in_gap.waits,
        .has_graph = survey->graph,
        .has_layers = survey->has_layers,
        .hand_overs = hand_overs == 1 ? 2 : hand_overs & ~1U,
        .elsewhere = outer_elsewhere(candidate, lead_thread),
        .has_optimizer = survey->has_optimizer,
    };
    remember_loop();
    lead_is_pair = lead->is_pair;
    has_tail = false;
    for (unsigned i = 0; i < recurrence_count; i++) {
        has_tail |= recurrences[i].part == PART_TAIL;
    }
    loop.step_start = lead == candidate ? lead->last - period : lead->last;
    last_usual = search.launches;
    tail_came = true;
    interrupted = false;
    previous_length = doubt = 0;
}

__attribute__((noinline)) static void consider(struct recurrence *candidate)
{
    uint32_t period = candidate->gap;
    bool lost = is_lost(period);
    /* Layers can outlast our patience. The step around them then has many kernels more. */
    bool around = !lost && loop.evidence < EVIDENCE_TELLS && period >= 2 * (uint64_t)loop.period;
    if (!(lost || around)) {
        return;
    }
    if (candidate->streak == FIRST_STREAK || !candidate->since) {
        candidate->since = now();
    }
    bool graph = signs.graph + period > search.launches;
    bool promising = graph || candidate->exact >= PROMISING_STREAK;
    if (!promising && (period < RICH_KERNELS || !spend(&surveyed[__builtin_clz(period)]))) {
        return;
    }
    struct survey survey = survey_turn(candidate, &signs, loop.number, around);
    if (!survey.evidence) {
        if ((uint64_t)period * candidate->streak >=
            (uint64_t)search.best_period * search.best_turns) {
            search.best_period = period;
            search.best_turns = candidate->streak;
        }
        return;
    }
    if (around) {
        if (survey.evidence > EVIDENCE_LASTS &&
            survey.kernels >= loop.kernels + OUTER_EXTRA_KERNELS) {
            adopt(candidate, &survey, false, survey_is_landmark);
        }
        return;
    }
    /* It is the same loop with a new period if the two share most of their kernels. */
    bool same = survey.graph == loop.graph && 3 * survey.known > 2 * survey.kernels &&
                4 * survey.known > 3 * loop.kernels &&
                2 * (uint64_t)period * loop.micro_batches > loop.period;
    /* A lesser loop has weaker evidence, does not train where this one does, was an interlude
     * before, or is a part of this one. */
    bool lesser = survey.evidence < loop.evidence ||
                  (loop.has_optimizer && !survey.has_optimizer && !survey.hands_over) ||
                  (loop.resumed && 2 * survey.known_earlier > survey.kernels) ||
                  (2 * survey.known > survey.kernels && period < loop.period);
    uint64_t patience = loop.period * (PATIENCE_PER_STEP * loop.step > SHORTEST_PATIENCE
                                           ? PATIENCE_PER_STEP * loop.step
                                           : SHORTEST_PATIENCE);
    bool at_once = same ? loop.micro_batches == 1 : !lesser || survey.graph > loop.graph;
    if (at_once || search.launches - last_usual > patience) {
        adopt(candidate, &survey, same, survey_is_landmark);
    }
}

/* The loop so far may be only a part of the step: its layers, experts, images or tokens. */
__attribute__((noinline)) static bool consider_outer(struct recurrence *candidate, bool alone)
{
    uint32_t micro_batches = spend(&surveyed_outside) ? outer_judge(candidate, &signs, alone) : 0;
    if (!micro_batches) {
        return false;
    }
    struct survey survey = survey_outer_turn(candidate, &signs, outer_is_landmark);
    adopt(candidate, &survey, false, outer_is_landmark);
    /* Such a step has no more kernels than the loop inside it, which would thus go unnoticed. */
    loop.inside |= candidate->is_pair ? bit_of_loop(earlier.number) : 0;
    loop.may_vary = true;
    loop.inner_micro_batches = micro_batches;
    loop.undecided_until = 0;
    loop.step = survey.turns;
    return true;
}

/* Its gaps may be too unlike to make a streak, as when each batch has another length. */
static inline bool may_lead_varying_loop(const struct recurrence *kernel, uint32_t shorter_gap)
{
    return kernel->is_optimizer && shorter_gap >= RICH_KERNELS &&
           kernel->count > FIRST_STREAK + 1 && kernel->streak < FIRST_STREAK &&
           loop.evidence < EVIDENCE_TELLS && is_lost(kernel->gap);
}

static void come_back(struct recurrence *kernel, struct in_thread in_thread)
{
    kernel->updating = (signs.update > kernel->last) * (kernel->updating + 1);
    uint32_t streak = recurrence_update(kernel, search.launches, in_thread, signs.telling);
    kernel->in_gap = (struct tally){signs.tally.waits - kernel->so_far.waits,
                                    signs.tally.hand_overs - kernel->so_far.hand_overs};
    kernel->so_far = signs.tally;
    uint32_t shorter = kernel->gap < kernel->gap_before ? kernel->gap : kernel->gap_before;
    bool around = loop.number &&
                  (!kernel->is_pair || (loop.hands_over && kernel->exact >= FIRST_STREAK)) &&
                  2 * (uint64_t)shorter >= OUTER_PERIOD_HALVES * (uint64_t)loop.period;
    bool alone = may_lead_varying_loop(kernel, shorter);
    if ((around || alone) && consider_outer(kernel, alone)) {
        return;
    }
    bool due = streak >= FIRST_STREAK &&
               (streak <= EARLY_STREAK ||
                streak % (streak < LATE_STREAK ? EARLY_STREAK : LATE_STREAK) == 0);
    if (due && (loop.evidence < EVIDENCE_TELLS || is_lost(kernel->gap))) {
        consider(kernel);
    }
}

__attribute__((noinline)) static enum boundary begin_step(void)
{
    uint64_t length = search.launches - loop.step_start;
    loop.was_usual = 2 * length <= 3 * (uint64_t)loop.period && 2 * length >= loop.period &&
                     (!interrupted || loop.micro_batches > 1);
    /* A loop that was found in error still has a step of the right length now and then. */
    doubt = loop.was_usual ? doubt - (doubt > 0) : doubt < 2 * MAX_DOUBT ? doubt + 2 : doubt;
    bool varied = loop.may_vary && !interrupted && WIDEST_VARIATION * length >= loop.period;
    if (varied) {
        loop.period =
            (uint32_t)((3 * (uint64_t)loop.period + (length < MAX_GAP ? length : MAX_GAP)) / 4);
    }
    if (varied || (loop.was_usual && doubt < MAX_DOUBT)) {
        last_usual = search.launches;
    }
    if (loop.was_usual && length == previous_length) {
        loop.period = (uint32_t)length;
    }
    previous_length = length;
    if (may_accumulate() &&
        micro_end_turn(length < MAX_GAP ? (uint32_t)length : MAX_GAP, interrupted)) {
        has_tail = true;
        usual_turn.hand_overs *= loop.micro_batches;
        usual_turn.elsewhere = 0; /* Its backward passes differ, so none is the usual one. */
        usual_turn.has_optimizer = true;
        remember_loop();
        announcement = announcement ? announcement : BOUNDARY_NEW_PERIOD;
    }
    loop.step++;
    loop.step_start = search.launches;
    tail_came = !has_tail;
    interrupted = false;
    if (is_undecided()) {
        return BOUNDARY_NONE;
    }
    enum boundary boundary = announcement ? announcement : BOUNDARY_STEP;
    announcement = BOUNDARY_NONE;
    return boundary;
}

static inline enum boundary play_part(const struct recurrence *kernel)
{
    if (kernel->part == PART_LEAD && tail_came) {
        return begin_step();
    }
    interrupted |= kernel->part == PART_LEAD;
    tail_came |= kernel->part == PART_TAIL;
    return BOUNDARY_NONE;
}

static void note(unsigned happened)
{
    uint64_t position = search.launches;
    signs.wait = happened & (SIGN_WAIT | SIGN_DOWNLOAD) ? position : signs.wait;
    signs.tally.waits += (happened & (SIGN_WAIT | SIGN_DOWNLOAD)) != 0;
    signs.telling = happened & ~SIGN_UPLOAD ? position : signs.telling;
    signs.upload = happened & SIGN_UPLOAD ? position : signs.upload;
    signs.download = happened & SIGN_DOWNLOAD ? position : signs.download;
    signs.graph = happened & SIGN_GRAPH ? position : signs.graph;
    signs.hand_over = happened & SIGN_HAND_OVER ? position : signs.hand_over;
}

/* An unrelated thread that slips in a launch or two has not taken the work over. */
static void note_other_thread(uint32_t thread)
{
    signs.stray = thread != resting_thread ? search.launches : signs.stray;
    if (search.launches + 1 == signs.hand_over + FEW_LAUNCHES) {
        signs.tally.hand_overs++;
        resting_thread = working_thread;
        working_thread = thread;
    }
}

enum boundary loop_launch(uint64_t handle, const char *name, unsigned happened,
                          struct in_thread in_thread)
{
    uint64_t position = ++search.launches;
    if (happened) {
        note(happened);
    }
    if (in_thread.thread != working_thread) {
        note_other_thread(in_thread.thread);
    }
    struct recurrence *kernel = recurrence_of(handle, position);
    if (!kernel->count) {
        search.kernels++;
        signs.new_kernel = position;
        kernel->is_graph = happened & SIGN_GRAPH;
        name = kernel->is_graph ? NULL : name ? name : kernels_name((void *)handle);
        kernel->is_optimizer = name && cushim_names_optimizer(name);
    }
    signs.update = kernel->is_optimizer ? position : signs.update;
    bool followed = !is_lost(0);
    if (followed && kernel->loop == loop.number && position - kernel->last < MAX_GAP) {
        /* This is the common case. While a loop goes on, its own kernels can begin no other. */
        kernel->gap_before = kernel->gap;
        kernel->gap = (uint32_t)(position - kernel->last);
        kernel->last = position;
        kernel->count += kernel->count < UINT32_MAX;
        kernel->streak = 0;
    } else {
        come_back(kernel, in_thread);
    }
    if (2 * (uint64_t)kernel->gap > 3 * (uint64_t)loop.period && may_accumulate()) {
        micro_note_rare(kernel);
    }
    enum boundary boundary = play_part(kernel);

    /* A step may have no kernel of its own, but still a pair of them, or a kernel after a wait. */
    uint64_t before = (previous_handle * 2 + (happened & SIGN_WAIT)) * UINT64_C(0xD6E8FEB86659FD93);
    previous_handle = handle;
    bool few_kernels = (kernel->gap | previous_gap) < CLOSE_BY;
    previous_gap = kernel->gap;
    /* So may another backward pass, where it begins or ends. */
    bool wanted = followed ? lead_is_pair | (happened & SIGN_HAND_OVER)
                           : few_kernels | (happened & SIGN_WAIT);
    if (wanted && !kernel->part) {
        struct recurrence *pair = recurrence_of((before ^ handle) | UINT64_C(1) << 63, position);
        pair->is_pair = true;
        come_back(pair, in_thread);
        boundary = play_part(pair);
    }
    return boundary;
}
