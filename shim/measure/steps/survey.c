#include "measure/steps/survey.h"

#include "measure/steps/thresholds.h"

/* A cycle with few landmarks is still believed if this many gaps in a row were equal. */
#define FLUKE_STREAK 3U
/* This many landmarks are enough to tell how often most have come, and fit on the stack. */
#define COUNTS_COMPARED 128
/* A cycle with no telling sign needs this many turns. Autotuning times a dozen variants of one
 * kernel, so a cycle of a few kernels among many others needs twice as many. */
#define LONG_STREAK 8
/* A cycle that waits in every turn, and has most of the program's kernels, can hardly be anything
 * but the step, and needs only this many turns. */
#define WAITING_STREAK 5
/* Set-up also waits now and then, so a sign is telling only if this many turns in a row had one. */
#define TELLING_STREAK 3
/* One or two kernels can repeat within any layer, so a loop of layers needs this many. */
#define INNER_KERNELS 3
/* Kernels that came within this many turns' length before a loop began belong to the pass around
 * it. A loop that goes on for this many turns is given the benefit of the doubt. */
#define LATELY_TURNS 16

static bool came_once(const struct recurrence *kernel, uint64_t start)
{
    return kernel->count == 1 || kernel->last - kernel->gap <= start;
}

bool survey_is_landmark(const struct recurrence *kernel, const struct recurrence *candidate)
{
    return came_once(kernel, candidate->last - candidate->gap) && kernel->streak >= 2 &&
           ((kernel->was_alike && is_alike(kernel->gap, candidate->gap)) ||
            (kernel->thread_gap && kernel->thread_gap == candidate->thread_gap &&
             kernel->thread_last.thread == candidate->thread_last.thread));
}

/* Layers, loading and autotuning repeat too, but not for long. */
static bool lasts(const struct recurrence *candidate, const struct signs *signs, uint32_t kernels,
                  uint32_t all_kernels)
{
    uint64_t start = candidate->last - candidate->gap;
    bool rich = kernels >= RICH_KERNELS;
    uint32_t streak = rich ? candidate->streak : candidate->exact;
    bool loading = !rich && signs->upload > start && signs->download <= start;
    /* The kernels that autotuning times are never most of those that have been launched. */
    bool alone = 2 * kernels > all_kernels;
    uint32_t least = rich || alone ? LONG_STREAK : 2 * LONG_STREAK;
    uint32_t waiting = candidate->telling < streak ? candidate->telling : streak;
    if (!loading && signs->wait > start && waiting >= (alone ? WAITING_STREAK : least)) {
        return true;
    }
    uint64_t needed = (loading ? LOADING_LASTS_MS
                       : rich  ? RICH_LASTS_MS
                               : PLAIN_LASTS_MS) *
                      MILLISECOND;
    return streak >= least &&
           (now() - candidate->since >= needed ||
            (!loading && streak >= (rich ? RICH_LASTS_TURNS : PLAIN_LASTS_TURNS)));
}

/* Each layer of a backward pass has a loop over its matrices, which must not pass for layers. */
static bool in_backward_pass(const struct recurrence *candidate, const struct signs *signs)
{
    uint64_t span = (uint64_t)(candidate->streak + 3) * candidate->gap;
    return signs->hand_over > 1 && signs->hand_over + span > candidate->last;
}

/* Chooses the landmark that was launched first, of those that have come about as often as most
 * have. One that has come more often is used outside the turns too, and one that has come less
 * often may disappear again. */
static struct recurrence *choose_lead(struct recurrence *candidate, landmark_test *is_landmark)
{
    uint32_t counts[COUNTS_COMPARED];
    size_t known = 0;
    EACH_KERNEL_SINCE (kernel, candidate->last - candidate->gap) {
        if (known < COUNT_OF(counts) && is_landmark(kernel, candidate)) {
            size_t at = known++;
            for (; at && counts[at - 1] > kernel->count; at--) {
                counts[at] = counts[at - 1];
            }
            counts[at] = kernel->count;
        }
    }
    struct recurrence *lead = NULL;
    EACH_KERNEL_SINCE (kernel, candidate->last - candidate->gap) {
        if (known && is_landmark(kernel, candidate) && kernel->count + 1 >= counts[known / 2] &&
            kernel->count <= counts[known / 2] + 1 && (!lead || kernel->first < lead->first)) {
            lead = kernel;
        }
    }
    return lead ? lead : candidate;
}

static uint32_t turns_so_far(const struct recurrence *candidate, const struct recurrence *lead)
{
    /* A first turn that was unlike the rest is in no streak, but most landmarks were in it. */
    uint32_t turns = lead->streak + (lead != candidate);
    int votes = 0;
    EACH_KERNEL_SINCE (kernel, candidate->last - candidate->gap) {
        if (survey_is_landmark(kernel, candidate)) {
            uint32_t ahead = lead != candidate && kernel->last < lead->last;
            votes +=
                kernel->count + ahead - (kernel == candidate && kernel == lead) > turns ? 1 : -1;
        }
    }
    return turns + (votes > 0);
}

struct survey survey_turn(struct recurrence *candidate, const struct signs *signs, uint32_t loop,
                          bool nests)
{
    uint64_t start = candidate->last - candidate->gap;
    struct survey survey = {
        .graph = signs->graph > start,
        .hands_over = signs->hand_over > start,
        .has_optimizer = candidate->updating >= 2,
    };
    uint32_t all_kernels = 0;
    uint32_t landmarks = 0;
    uint32_t strangers = 0;
    uint32_t inner_kernels = 0;
    uint32_t passed_by = 0;
    uint64_t lately = (uint64_t)(candidate->streak + LATELY_TURNS) * candidate->gap;
    /* Its kernels change, as when autotuning tries variants between the same few helpers. */
    bool changes = false;
    EACH_KERNEL_SINCE (kernel, 0) {
        all_kernels++;
        if (kernel->last <= start) {
            passed_by += kernel->last + lately > candidate->last;
            continue;
        }
        survey.kernels++;
        survey.known += loop && kernel->loop == loop;
        survey.known_earlier += loop > 1 && kernel->loop == loop - 1;
        inner_kernels += kernel->run_end > start && kernel->run < candidate->gap &&
                         INNER_SPAN_DIVISOR * (uint64_t)kernel->run >= candidate->gap;
        changes |= came_once(kernel, start) && kernel->streak + 1 < candidate->streak &&
                   kernel->streak < 2 * LONG_STREAK;
        if (survey_is_landmark(kernel, candidate)) {
            landmarks++;
        } else if (came_once(kernel, start)) {
            /* Once the streak is long, only kernels with a period of their own speak against it. */
            strangers += candidate->streak < LONG_STREAK || kernel->streak >= 2;
        }
    }
    /* A kernel that comes twice in a step has half its period, but the others do not agree. An
     * update does better than they, since tasks that take turns may each have many kernels. */
    bool whole = candidate->is_pair
                     ? landmarks + strangers == 0
                     : landmarks > strangers || (survey.has_optimizer && landmarks >= RICH_KERNELS);
    bool no_fluke = landmarks >= MANY_LANDMARKS ||
                    candidate->exact >= FLUKE_STREAK + candidate->is_pair ||
                    (landmarks && candidate->streak >= 2 * LONG_STREAK);
    if (!whole || !no_fluke) {
        return survey;
    }
    bool rich = survey.kernels >= RICH_KERNELS;
    /* An unrelated thread takes over too, but seldom for as many launches twice. */
    bool alternates =
        candidate->was_equal && candidate->thread_gap + FEW_LAUNCHES <= candidate->gap;
    survey.has_layers = inner_kernels >= INNER_KERNELS;
    /* Most of the kernels that came just before are not in it, so it is plainly a small part of a
     * pass that is still under way. */
    if (passed_by > 2 * survey.kernels && !(survey.graph || survey.has_layers || alternates) &&
        candidate->streak < LATELY_TURNS) {
        return survey;
    }
    if (candidate->telling >= TELLING_STREAK &&
        (survey.graph || (rich && (signs->wait > start || alternates)))) {
        survey.evidence = EVIDENCE_TELLS;
    } else if (rich && (nests || (survey.has_layers && !in_backward_pass(candidate, signs)))) {
        survey.evidence = EVIDENCE_NESTS;
    } else if ((rich || !changes) && lasts(candidate, signs, survey.kernels, all_kernels)) {
        survey.evidence = EVIDENCE_LASTS;
    }
    if (survey.evidence) {
        survey.lead = choose_lead(candidate, survey_is_landmark);
        survey.turns = turns_so_far(candidate, survey.lead);
    }
    return survey;
}

struct survey survey_outer_turn(struct recurrence *candidate, const struct signs *signs,
                                landmark_test *is_landmark)
{
    uint64_t start = candidate->last - candidate->gap;
    struct survey survey = {
        .evidence = EVIDENCE_TELLS,
        .lead = choose_lead(candidate, is_landmark),
        .graph = signs->graph > start,
        .hands_over = signs->hand_over > start,
        .has_layers = true,
        .has_optimizer = signs->update > start,
    };
    survey.turns = survey.lead->count - (survey.lead == candidate);
    EACH_KERNEL_SINCE (kernel, start) {
        survey.kernels++;
    }
    return survey;
}

/* The tail kernels are the landmarks in the last quarter of the way from the lead to the last. */
void survey_assign(const struct recurrence *candidate, const struct survey *survey, uint32_t loop,
                   landmark_test *is_landmark)
{
    struct recurrence *lead = survey->lead;
    uint64_t period = candidate->gap;
    uint64_t start = candidate->last - period;
    uint64_t latest = 0;
    EACH_KERNEL_SINCE (kernel, start) {
        uint64_t offset = (kernel->last + period - lead->last) % period;
        latest = is_landmark(kernel, candidate) && offset > latest ? offset : latest;
    }
    for (unsigned i = 0; i < recurrence_count; i++) {
        recurrences[i].part = PART_NONE;
    }
    EACH_KERNEL_SINCE (kernel, start) {
        uint64_t offset = (kernel->last + period - lead->last) % period;
        kernel->loop = survey->has_optimizer || !kernel->is_optimizer ? loop : kernel->loop;
        if (is_landmark(kernel, candidate) && 4 * offset >= 3 * latest) {
            kernel->part = PART_TAIL;
        }
    }
    lead->part = PART_LEAD;
}
