#include "dispatch/marks.h"

#include <stdlib.h>

#include "dispatch/bind.h"

#define FIRST_CAPACITY 4
/* The driver queues about this many launches in a stream before it makes the next one wait. */
#define MAX_MARKS 1024
#define EVENT_DISABLE_TIMING 2

static void **event_of(const struct marks *marks, uint64_t number)
{
    return &marks->events[number & (marks->capacity - 1)];
}

bool marks_look(struct marks *marks)
{
    /* A stream runs in order, so bisection finds the first mark that is still ahead. */
    uint64_t before = marks->passed;
    for (uint64_t ahead = marks->placed; marks->passed < ahead;) {
        uint64_t middle = marks->passed + (ahead - marks->passed) / 2;
        if (driver.event_query(*event_of(marks, middle)) == 0) {
            marks->passed = middle + 1;
        } else {
            ahead = middle;
        }
    }
    return marks->passed != before;
}

/* The ring is full. */
static bool grow(struct marks *marks)
{
    struct marks larger = *marks;
    larger.capacity = marks->capacity ? 2 * marks->capacity : FIRST_CAPACITY;
    larger.events =
        larger.capacity <= MAX_MARKS ? (void **)calloc(larger.capacity, sizeof(void *)) : NULL;
    if (!larger.events) {
        return false;
    }
    for (uint64_t number = marks->passed; number < marks->placed; number++) {
        *event_of(&larger, number) = *event_of(marks, number);
    }
    free((void *)marks->events);
    *marks = larger;
    return true;
}

bool marks_place(struct marks *marks, void *stream)
{
    if (marks->placed - marks->passed == marks->capacity && !marks_look(marks) && !grow(marks)) {
        return true;
    }
    void **event = event_of(marks, marks->placed);
    if (!*event && driver.event_create(event, EVENT_DISABLE_TIMING) != 0) {
        *event = NULL;
        return false;
    }
    bool recorded = driver.event_record(*event, stream) == 0;
    marks->placed += recorded;
    return recorded;
}

void marks_destroy(struct marks *marks)
{
    for (unsigned i = 0; i < marks->capacity; i++) {
        if (marks->events[i]) {
            driver.event_destroy(marks->events[i]);
        }
    }
    free((void *)marks->events);
    *marks = (struct marks){0};
}
