#include "dispatch/marks.h"

#include <stdlib.h>

#include "dispatch/bind.h"

/* The driver queues about 1,024 launches in a stream before it makes the next one wait. As many
 * again may have been passed since the last look. */
#define CAPACITY 2048
#define FEW_MARKS 4
#define EVENT_DISABLE_TIMING 2

const struct mark *marks_at(const struct marks *marks, uint64_t number)
{
    return &marks->ring[number % CAPACITY];
}

int marks_look(struct marks *marks, uint64_t placed)
{
    /* A stream runs in order, so bisection finds the first mark that is still ahead. It begins a
     * little beyond where the GPU should be by now. A mark that another looker has found passed may
     * have a later event by now, which can only make us too cautious. */
    uint64_t before = marks->passed;
    uint64_t passed = before;
    uint64_t reach = marks->stride + marks->stride / 2;
    int error = 0;
    for (uint64_t ahead = placed; passed < ahead && !error;) {
        uint64_t probe = ahead < placed            ? passed + (ahead - passed) / 2
                         : passed + reach < placed ? passed + reach
                                                   : placed - 1;
        int status = driver.event_query(marks_at(marks, probe)->event);
        if (status == 0) {
            passed = probe + 1;
            reach = 2 * reach + 1;
        } else if (status == NOT_READY) {
            ahead = probe;
        } else {
            error = status;
        }
    }
    marks->stride = passed - before;
    while (before < passed && !atomic_compare_exchange_weak(&marks->passed, &before, passed)) {
    }
    return error;
}

bool marks_are_piling_up(const struct marks *marks)
{
    uint64_t pending = marks->placed - marks->passed;
    bool is_power_of_two = !(pending & (pending - 1));
    return marks->reused == marks->passed &&
           ((pending >= FEW_MARKS && is_power_of_two) || pending >= CAPACITY / 2);
}

bool marks_place(struct marks *marks, void *stream, uint64_t covers, struct clock *clock,
                 const char *name, bool with_receipt)
{
    uint64_t placed = atomic_load_explicit(&marks->placed, memory_order_relaxed);
    uint64_t passed = marks->passed;
    if (!marks->ring) {
        marks->ring = calloc(CAPACITY, sizeof *marks->ring);
    }
    /* The last one that was passed stays, since it tells how far the GPU has come. */
    if (!marks->ring || placed - passed >= CAPACITY - 1) {
        return marks->ring;
    }
    bool reuses = marks->reused < passed;
    void *event = reuses ? marks_at(marks, marks->reused)->event : NULL;
    if (!reuses && driver.event_create(&event, EVENT_DISABLE_TIMING) != 0) {
        return false;
    }
    with_receipt = with_receipt && receipt_ask(&marks->receipt, stream, covers);
    if (driver.event_record(event, stream) != 0) {
        if (!reuses) {
            driver.event_destroy(event);
        }
        return false;
    }
    marks->reused += reuses;
    struct mark *mark = &marks->ring[placed % CAPACITY];
    atomic_store_explicit(&mark->event, event, memory_order_release);
    atomic_store_explicit(&mark->covers, covers, memory_order_relaxed);
    atomic_store_explicit(&mark->time, clock_read(clock), memory_order_relaxed);
    atomic_store_explicit(&mark->name, name, memory_order_release);
    atomic_store_explicit(&mark->has_receipt, with_receipt, memory_order_relaxed);
    if (with_receipt) {
        marks->receipted = covers;
    }
    atomic_store_explicit(&marks->placed, placed + 1, memory_order_release);
    atomic_store_explicit(&marks->covered, covers, memory_order_release);
    return true;
}

const struct mark *marks_next_receipt(const struct marks *marks, uint64_t beyond)
{
    for (uint64_t at = marks->passed; at < marks->placed; at++) {
        const struct mark *mark = marks_at(marks, at);
        if (mark->has_receipt && mark->covers > beyond) {
            return mark;
        }
    }
    return NULL;
}

void marks_destroy(struct marks *marks)
{
    for (; marks->reused < marks->placed; marks->reused++) {
        driver.event_destroy(marks_at(marks, marks->reused)->event);
    }
    marks->placed = marks->passed = marks->reused = 0;
}
