#include "measure/steps/loop.h"

#include "measure/steps/micro.h"

#define SHORTEST_PATIENCE 32 /* periods */
#define CLOSE_BY 8           /* launches; a power of two */
#define MAX_DOUBT 4
/* Rows of the table that surveys may read ahead of launches. */
#define SURVEY_CREDIT (INT64_C(1) << 22)

struct loop loop;
static struct loop earlier;
struct search search;

static struct signs signs;
static uint64_t previous_handle;
static uint32_t previous_gap;
static uint64_t surveyed; /* a position; surveys may read one row for each launch */

static enum boundary announcement; /* for the next step */
static uint64_t last_usual;        /* where the last step of the usual length ended */
static uint64_t previous_length;
static unsigned doubt;
static bool lead_is_pair;
static bool has_witnesses;
static bool witnessed;
static bool interrupted; /* the lead came without a witness */

static bool may_accumulate(void)
{
    return loop.micro_batches == 1 && loop.step <= LAST_PROMOTION;
}

static inline bool is_lost(uint64_t gap)
{
    uint64_t silence = search.launches - last_usual;
    bool went_to_graphs = !loop.graph && signs.graph > last_usual;
    return !loop.number || went_to_graphs ||
           (silence > 2 * (uint64_t)loop.period && silence > 2 * gap);
}

static void adopt(struct recurrence *candidate, const struct survey *survey, bool same)
{
    struct recurrence *lead = survey->lead;
    uint32_t period = candidate->gap;
    uint64_t held_until = micro_begin(survey, signs.new_kernel);
    if (same) {
        loop.step += (search.launches - loop.step_start) / period;
        loop.period = period;
        loop.micro_batches = 1;
        announcement = announcement ? announcement : BOUNDARY_NEW_PERIOD;
    } else {
        /* Training counts on after evaluation that was a loop of its own. */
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
            .step = steps_before + turns,
            .graph = survey->graph,
            .resumed = resumes,
            .hands_over = survey->hands_over,
            .is_interlude = 2 * survey->known > survey->kernels && period < loop.period &&
                            survey->graph == loop.graph,
            .held_until = resumes ? 0 : held_until,
        };
        loop.step = loop.held_until ? lead->count - (lead == candidate) : loop.step;
        announcement = BOUNDARY_NEW_LOOP;
    }
    survey_assign(candidate, lead, loop.number);
    lead_is_pair = lead->in_context;
    has_witnesses = false;
    for (unsigned i = 0; i < recurrence_count; i++) {
        has_witnesses |= recurrences[i].part == PART_WITNESS;
    }
    loop.step_start = lead == candidate ? lead->last - period : lead->last;
    last_usual = search.launches;
    witnessed = true;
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
    if (candidate->streak == 3 || !candidate->since) {
        candidate->since = now();
    }
    bool graph = signs.graph + period > search.launches;
    bool promising = graph || candidate->exact >= 5;
    if (!promising &&
        (period < RICH_KERNELS || (int64_t)(surveyed - search.launches) > SURVEY_CREDIT)) {
        return;
    }
    surveyed = (surveyed > search.launches ? surveyed : search.launches) +
               (promising ? 0 : recurrence_count);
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
        if (survey.evidence > EVIDENCE_LASTS && survey.kernels >= loop.kernels + 2 * FEW_LAUNCHES) {
            adopt(candidate, &survey, false);
        }
        return;
    }
    bool same = survey.graph == loop.graph && 3 * survey.known > 2 * survey.kernels &&
                4 * survey.known > 3 * loop.kernels &&
                2 * (uint64_t)period * loop.micro_batches > loop.period;
    bool lesser = survey.evidence < loop.evidence ||
                  (loop.resumed && 2 * survey.known_earlier > survey.kernels) ||
                  (2 * survey.known > survey.kernels && period < loop.period);
    /* Evaluation and checkpoints come between steps, but are shorter than all the steps so far. */
    uint64_t patience =
        loop.period * (4 * loop.step > SHORTEST_PATIENCE ? 4 * loop.step : SHORTEST_PATIENCE);
    bool at_once = same ? loop.micro_batches == 1 : !lesser || survey.graph > loop.graph;
    if (at_once || search.launches - last_usual > patience) {
        adopt(candidate, &survey, same);
    }
}

static void come_back(struct recurrence *kernel, struct in_thread in_thread)
{
    uint32_t streak = recurrence_update(kernel, search.launches, in_thread, signs.telling);
    bool due = streak >= 3 && (streak <= 8 || streak % (streak < 64 ? 8 : 64) == 0);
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
    if (loop.was_usual && doubt < MAX_DOUBT) {
        last_usual = search.launches;
    }
    if (loop.was_usual && length == previous_length) {
        loop.period = (uint32_t)length;
    }
    previous_length = length;
    if (may_accumulate() &&
        micro_end_turn(length < MAX_GAP ? (uint32_t)length : MAX_GAP, interrupted)) {
        has_witnesses = true;
        announcement = announcement ? announcement : BOUNDARY_NEW_PERIOD;
    }
    loop.step++;
    loop.step_start = search.launches;
    witnessed = !has_witnesses;
    interrupted = false;
    if (is_held()) {
        return BOUNDARY_NONE;
    }
    enum boundary boundary = announcement ? announcement : BOUNDARY_STEP;
    announcement = BOUNDARY_NONE;
    return boundary;
}

static inline enum boundary play_part(const struct recurrence *kernel)
{
    if (kernel->part == PART_LEAD && witnessed) {
        return begin_step();
    }
    interrupted |= kernel->part == PART_LEAD;
    witnessed |= kernel->part == PART_WITNESS;
    return BOUNDARY_NONE;
}

static void note(unsigned happened)
{
    uint64_t position = search.launches;
    signs.wait = happened & (SIGN_WAIT | SIGN_DOWNLOAD) ? position : signs.wait;
    signs.telling = happened & ~SIGN_UPLOAD ? position : signs.telling;
    signs.upload = happened & SIGN_UPLOAD ? position : signs.upload;
    signs.download = happened & SIGN_DOWNLOAD ? position : signs.download;
    signs.graph = happened & SIGN_GRAPH ? position : signs.graph;
    signs.hand_over = happened & SIGN_HAND_OVER ? position : signs.hand_over;
}

enum boundary loop_launch(uint64_t handle, unsigned happened, struct in_thread in_thread)
{
    uint64_t position = ++search.launches;
    if (happened) {
        note(happened);
    }
    struct recurrence *kernel = recurrence_of(handle, position);
    if (!kernel->count) {
        search.kernels++;
        signs.new_kernel = position;
    }
    bool followed = !is_lost(0);
    if (followed && kernel->loop == loop.number && position - kernel->last < MAX_GAP) {
        /* The common case. While their loop goes on, its own kernels can begin no other. */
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
    uint64_t context =
        (previous_handle * 2 + (happened & SIGN_WAIT)) * UINT64_C(0xD6E8FEB86659FD93);
    previous_handle = handle;
    bool few_kernels = (kernel->gap | previous_gap) < CLOSE_BY;
    previous_gap = kernel->gap;
    bool wanted = followed ? lead_is_pair : few_kernels | (happened & SIGN_WAIT);
    if (wanted && !kernel->part) {
        struct recurrence *pair = recurrence_of((context ^ handle) | UINT64_C(1) << 63, position);
        pair->in_context = true;
        come_back(pair, in_thread);
        boundary = play_part(pair);
    }
    return boundary;
}
