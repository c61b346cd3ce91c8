#include "measure/watch/replay.h"

#include <string.h>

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
} starts[STARTS_KEPT];
static uint64_t start_count;
static uint32_t loop_number;
static uint64_t times[STEPS_REMEMBERED];
static uint64_t timed;

static void begin_step(uint64_t step, uint64_t time)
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
    starts[start_count++ % STARTS_KEPT] = (struct start){step, time};
}

static void note_line(const struct kept_call *call)
{
    const struct frame *line = python_line_in(call->stack);
    struct named *named = line ? board_named(call->name) : NULL;
    for (size_t i = 0; named && i < MAX_LINES; i++) {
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
    if (call->stack) {
        note_line(call);
    }
    if (!has_role(call->entry, ROLES_LAUNCH)) {
        return false;
    }
    if (call->is_rare) {
        const char *name = call->name + strspn(call->name, "_Z0123456789");
        board.has_collectives |= starts_with(name, "nccl");
    }
    uint64_t step = steps_replay(thread, call);
    if (step) {
        begin_step(step, call->start);
    }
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

uint64_t replay_step_at(uint64_t time)
{
    for (uint64_t at = start_count; at && start_count - at < STARTS_KEPT; at--) {
        if (starts[(at - 1) % STARTS_KEPT].time <= time) {
            return starts[(at - 1) % STARTS_KEPT].step;
        }
    }
    return 0;
}

uint64_t replay_usual_step(void)
{
    return pace_median(times, timed);
}
