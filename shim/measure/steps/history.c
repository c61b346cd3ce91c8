#include "measure/steps/history.h"

#include "dispatch/hooks.h"
#include "record/ring.h"

#define STEPS_KEPT 9
/* Other threads go on, and may overwrite this many calls between the choice and the writing. */
#define MARGIN 1024

static uint64_t first_of(const struct ring *ring)
{
    uint64_t oldest = ring_oldest(ring);
    oldest += oldest ? MARGIN : 0;
    return oldest > ring->first_wanted ? oldest : ring->first_wanted;
}

static bool read_call(const struct ring *ring, uint64_t position, uint64_t since,
                      struct kept_call *into)
{
    return ring_read(ring, position, into) && into->for_slow_step && into->start >= since;
}

/* From this time on no ring has lost a call. It is 0 if none ever has. */
static uint64_t whole_since(void)
{
    uint64_t since = 0;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        struct ring *ring = &thread->ring;
        struct kept_call call;
        ring->chosen_until = ring->added;
        uint64_t first = first_of(ring);
        if (first > ring->first_wanted && ring_read(ring, first, &call) && call.start > since) {
            since = call.start;
        }
    }
    return since;
}

/* Keeps the latest times, the latest first. */
static void keep_latest(uint64_t *times, uint64_t time)
{
    for (size_t i = 0; i < STEPS_KEPT; i++) {
        uint64_t earlier = time < times[i] ? time : times[i];
        times[i] = time < times[i] ? times[i] : time;
        time = earlier;
    }
}

/* When the earliest of the steps to be kept began, or 0 if none began since then. */
static uint64_t first_step_since(uint64_t since)
{
    uint64_t starts[STEPS_KEPT] = {0};
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct ring *ring = &thread->ring;
        unsigned found = 0;
        for (uint64_t at = ring->chosen_until, first = first_of(ring);
             at > first && found < STEPS_KEPT; at--) {
            struct kept_call call;
            if (read_call(ring, at - 1, since, &call) && call.flags & CALL_BEGINS_STEP) {
                keep_latest(starts, call.start);
                found++;
            }
        }
    }
    size_t last = STEPS_KEPT - 1;
    while (last && !starts[last]) {
        last--;
    }
    return starts[last];
}

struct history history_choose(void)
{
    uint64_t since = whole_since();
    uint64_t step = first_step_since(since);
    struct history history = {.time = now(), .whole = step || !since};
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct ring *ring = &thread->ring;
        for (uint64_t at = first_of(ring); at < ring->chosen_until; at++) {
            struct kept_call call;
            if (read_call(ring, at, step ? step : since, &call)) {
                history.time = call.start < history.time ? call.start : history.time;
                history.launches += call.entry->layer == LAYER_DRIVER &&
                                    has_role(call.entry, ROLES_LAUNCH) &&
                                    !(call.flags & CALL_CAPTURED);
            }
        }
    }
    return history;
}

static void write_call(struct thread *thread, uint32_t window, const struct kept_call *call)
{
    struct call_item *item = queue_reserve(&thread->queue, FOR_CALLS, sizeof *item);
    if (item) {
        *item = (struct call_item){
            .item = {item->item.user, item->item.size, call->thread},
            .entry = call->entry,
            .window = window,
            .record = {.start = call->start,
                       .duration = call->duration,
                       .entry = call->entry->id,
                       .result = call->result,
                       .flags = call->flags},
        };
        queue_commit(&thread->queue, &item->item);
    }
}

void history_write(struct thread *thread, uint32_t window, struct history chosen)
{
    for (const struct thread *owner = threads; owner; owner = owner->next) {
        const struct ring *ring = &owner->ring;
        uint64_t oldest = ring_oldest(ring);
        for (uint64_t at = oldest > ring->first_wanted ? oldest : ring->first_wanted;
             at < ring->chosen_until; at++) {
            struct kept_call call;
            if (read_call(ring, at, chosen.time, &call)) {
                write_call(thread, window, &call);
            }
        }
    }
}

void history_clear(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        thread->ring.first_wanted = thread->ring.added;
    }
}
