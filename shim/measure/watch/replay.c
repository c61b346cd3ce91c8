#include "measure/watch/replay.h"

#include "dispatch/hooks.h"
#include "measure/python/owner.h"
#include "measure/steps/pace.h"
#include "measure/steps/steps.h"
#include "measure/watch/board.h"

/* The host can be a queue's length ahead of the GPU, and each launch may be a step. */
#define STARTS_KEPT 2048

static struct start {
    uint64_t step;
    uint64_t time;
    uint64_t opened; /* when its opening began */
} starts[STARTS_KEPT];
static uint64_t start_count;
static uint32_t loop_number;
static uint64_t times[STEPS_REMEMBERED];
static uint64_t timed;

/* A step is noticed at its lead, a kernel that comes once in it. Kernels that come several times,
 * such as a model's layers, may open the step before that. They were first seen before the lead. */
static struct opening {
    uint32_t lead_order;
    uint32_t newest_order; /* A kernel that is new in this step says nothing. */
    uint64_t launches;     /* since the lead */
    uint64_t body;         /* how many of them came before the opening that may be going on */
    uint64_t usual_body;   /* the same, of the step before */
    uint64_t began;        /* or 0 */
} opening;

static void follow_opening(const struct named *named, uint64_t time)
{
    if (!named || named->order > opening.newest_order) {
        return;
    }
    opening.launches++;
    if (named->order >= opening.lead_order) {
        opening.body = opening.launches;
        opening.began = 0;
    } else if (!opening.began) {
        opening.began = time;
    }
}

static void begin_step(uint64_t step, const struct named *lead, uint64_t time)
{
    const struct start *last = &starts[(start_count - 1) % STARTS_KEPT];
    uint32_t number = steps_loop().number;
    if (number != loop_number) {
        loop_number = number;
        timed = 0;
    } else if (start_count && step == last->step + 1 && time > last->time) {
        uint64_t took = times[timed++ % STEPS_REMEMBERED] = time - last->time;
        struct second_tally *tally = &board.tally;
        tally->steps++;
        tally->step_time += took;
        tally->longest_step = took > tally->longest_step ? took : tally->longest_step;
    }
    starts[start_count++ % STARTS_KEPT] =
        (struct start){step, time, opening.began ? opening.began : time};
    opening = (struct opening){.lead_order = lead ? lead->order : 0,
                               .newest_order = lead ? board_names->order : 0,
                               .usual_body = opening.body};
}

static void note_line(struct named *named, const struct frame *line)
{
    for (size_t i = 0; named && line && i < MAX_LINES; i++) {
        const struct frame *known = named->lines[i] = named->lines[i] ? named->lines[i] : line;
        if (known->source == line->source && known->line == line->line) {
            break;
        }
    }
}

/* Returns whether it is a launch. */
static bool take(struct thread *thread, const struct kept_call *call)
{
    board.calls++;
    if (!call->name || !has_role(call->entry, ROLES_WORK)) {
        return false;
    }
    board.last_name = call->name;
    board.last_work_at = call->start;
    if (!has_role(call->entry, ROLES_LAUNCH)) {
        return false;
    }
    struct named *named = board_named(call->name);
    if (call->stack) {
        note_line(named, python_line_in(call->stack));
    }
    board.has_collectives |= call->is_nccl;
    uint64_t step = steps_replay(thread, call);
    if (step) {
        begin_step(step, named, call->start);
    }
    follow_opening(named, call->start);
    return true;
}

/* Reads the thread's next call, if it has one from before the deadline. */
static bool peek(struct thread *thread, uint64_t deadline, struct kept_call *call)
{
    const struct ring *ring = &thread->ring;
    uint64_t *position = &thread->watched.calls_read;
    while (*position < ring->added) {
        if (ring_read(ring, *position, call)) {
            return call->start <= deadline;
        }
        /* We were kept from running. Nearly all that a ring holds are launches. */
        uint64_t oldest = ring_oldest(ring);
        board.tally.launches += oldest - *position;
        *position = oldest;
    }
    return false;
}

uint64_t replay_rings(void)
{
    uint64_t launches = 0;
    uint64_t deadline = now() + MICROSECOND;
    for (;;) {
        /* The thread with the earliest call goes on until another's is earlier. */
        struct thread *first = NULL;
        uint64_t earliest = deadline;
        uint64_t second = deadline;
        struct kept_call call;
        for (struct thread *thread = threads; thread; thread = thread->next) {
            if (peek(thread, second, &call)) {
                bool is_first = !first || call.start < earliest;
                second = is_first ? earliest : call.start;
                earliest = is_first ? call.start : earliest;
                first = is_first ? thread : first;
            }
        }
        if (!first) {
            break;
        }
        for (; peek(first, second, &call); first->watched.calls_read++) {
            launches += take(first, &call);
        }
    }
    board.tally.launches += launches;
    return launches;
}

uint64_t replay_step(void)
{
    return start_count ? starts[(start_count - 1) % STARTS_KEPT].step : 0;
}

uint64_t replay_step_at(uint64_t time)
{
    if (opening.began && opening.began <= time && opening.body == opening.usual_body) {
        return replay_step() + 1;
    }
    for (uint64_t at = start_count; at && start_count - at < STARTS_KEPT; at--) {
        if (starts[(at - 1) % STARTS_KEPT].opened <= time) {
            return starts[(at - 1) % STARTS_KEPT].step;
        }
    }
    return 0;
}

uint64_t replay_usual_step(void)
{
    return pace_median(times, timed);
}
