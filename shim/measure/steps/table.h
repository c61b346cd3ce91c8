/* When each kernel was last launched, and how regularly it comes back. Under the lock of steps.c.
 * Distances are in launches, and a position is a launch's number. */
#pragma once

#include "base/sys.h"

#define MAX_RECURRENCES 16384
#define MAX_GAP (UINT32_C(1) << 28)
#define SLOT_BITS 15

enum part { PART_NONE, PART_LEAD, PART_WITNESS };

/* Where a launch stands among its own thread's. */
struct in_thread {
    uint32_t thread;
    uint32_t position;
};

struct recurrence {
    uint64_t key; /* a handle, or a hash of one and what preceded it */
    uint64_t last;
    uint32_t gap;
    uint32_t streak; /* gaps in a row that were alike, among all launches or within its thread */
    uint32_t loop;   /* the newest that it was in */
    uint32_t count;
    uint8_t part;
    bool in_context;
    /* While it is in a loop that goes on, the rest is not kept up. */
    bool was_alike; /* its last two gaps, among all launches */
    bool was_equal;
    uint32_t exact;   /* gaps in a row that were equal */
    uint32_t telling; /* gaps in a row with a wait, a graph or a hand-over */
    struct in_thread thread_last;
    uint32_t thread_gap; /* 0 if it changed threads */
    uint32_t first_gap;
    uint32_t opening[4]; /* the streak's first three gaps, and its latest */
    uint32_t long_gap;   /* its latest that was longer than a step */
    uint32_t run;        /* what its latest exact streak spanned, up to `run_end` */
    uint64_t run_end;
    uint64_t first;
    uint64_t since; /* the time at which the streak was first looked at */
};

extern struct recurrence recurrences[MAX_RECURRENCES];
extern unsigned recurrence_count;
extern uint16_t recurrence_slots[1 << SLOT_BITS]; /* an index plus one */

static inline uint16_t *recurrence_slot(uint64_t key)
{
    uint64_t at = index_of_address(key, SLOT_BITS);
    while (recurrence_slots[at] && recurrences[recurrence_slots[at] - 1].key != key) {
        at = (at + 1) % COUNT_OF(recurrence_slots);
    }
    return &recurrence_slots[at];
}

/* A full table forgets the stalest, which moves the others. */
struct recurrence *recurrence_add(uint64_t key, uint64_t position);

static inline struct recurrence *recurrence_of(uint64_t key, uint64_t position)
{
    unsigned index = *recurrence_slot(key);
    return index ? &recurrences[index - 1] : recurrence_add(key, position);
}

static inline bool is_alike(uint64_t length, uint64_t period)
{
    return length - period + period / 4 <= period / 4 * 2;
}

/* Notes a launch and returns the streak. `telling` is the position of the latest such sign. */
static inline uint32_t recurrence_update(struct recurrence *kernel, uint64_t position,
                                         struct in_thread in_thread, uint64_t telling)
{
    uint64_t before = kernel->last;
    uint32_t gap = position - before < MAX_GAP ? (uint32_t)(position - before) : MAX_GAP;
    uint32_t thread_gap = in_thread.thread == kernel->thread_last.thread
                              ? in_thread.position - kernel->thread_last.position
                              : 0;
    kernel->last = position;
    kernel->thread_last = in_thread;
    kernel->count += kernel->count < UINT32_MAX;
    if (!before) {
        return 0;
    }
    /* An unrelated thread upsets the distance, but not that within the kernel's own thread.
     * There are no branches here: without a loop, the processor could not predict them. */
    kernel->was_alike = is_alike(gap, kernel->gap);
    kernel->was_equal = gap == kernel->gap;
    bool equal = kernel->was_equal | ((thread_gap != 0) & (thread_gap == kernel->thread_gap));
    bool goes_on = (equal | kernel->was_alike) & (kernel->streak - 1 < MAX_GAP);
    uint32_t streak = kernel->streak = goes_on * kernel->streak + 1;
    kernel->telling = (telling > before) * (goes_on * kernel->telling + 1);
    kernel->exact = (goes_on & equal) * kernel->exact + 1;
    kernel->first_gap = kernel->first_gap ? kernel->first_gap : gap;
    kernel->gap = gap;
    kernel->thread_gap = thread_gap;
    kernel->opening[streak < 4 ? streak - 1 : 3] = gap;
    if (kernel->exact >= 3 && gap > 1) {
        uint64_t run = (uint64_t)(kernel->exact + 1) * gap;
        kernel->run = run < MAX_GAP ? (uint32_t)run : MAX_GAP;
        kernel->run_end = position;
    }
    return streak;
}
