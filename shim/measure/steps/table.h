/* When each kernel was last launched, and how regularly it comes back. Use it under the lock of
 * steps.c. A position is a launch's number, and a gap is a distance in launches. */
#pragma once

#include "base/sys.h"
#include "measure/steps/thresholds.h"

/* This many kernels fit in 2.3 MiB, and leave half of the hash table's slots free. */
#define MAX_RECURRENCES 16384
#define SLOT_BITS 15
/* Longer gaps are cut to this, so that small multiples of a gap fit in 32 bits. */
#define MAX_GAP (UINT32_C(1) << 28)

/* The part that a kernel plays in the loop. loop.h explains the lead and the tail kernels. */
enum part { PART_NONE, PART_LEAD, PART_TAIL };

/* Where a launch stands among its own thread's. */
struct in_thread {
    uint32_t thread;
    uint32_t position;
};

/* How many launches followed a wait, and how many a launch by another thread. */
struct tally {
    uint32_t waits;
    uint32_t hand_overs;
};

struct recurrence {
    uint64_t key;  /* The kernel's handle, or for a pair a hash of it and of what preceded it. */
    uint64_t last; /* The position of its latest launch. */
    uint32_t gap;
    uint32_t gap_before;
    uint32_t streak; /* How many gaps in a row were alike, overall or within its thread. */
    uint32_t loop;   /* The number of the newest loop that it was in. */
    uint32_t count;
    uint8_t part;
    bool is_pair;
    bool is_optimizer;
    bool is_graph;
    uint32_t loops; /* The set of loops that it was in; see outer.h. */
    /* The fields below are not updated while the kernel is in a loop that goes on. */
    bool was_alike; /* Its last two gaps were alike, counted among all launches. */
    bool was_equal;
    uint32_t exact;    /* How many gaps in a row were equal. */
    uint32_t telling;  /* How many gaps in a row had a wait, a graph launch or a hand-over. */
    uint32_t updating; /* How many gaps in a row had an optimizer's kernel. */
    struct in_thread thread_last;
    uint32_t thread_gap; /* Its gap among its own thread's launches, or 0 if it changed threads. */
    struct tally in_gap; /* What its latest gap had. */
    struct tally so_far; /* What the program had done by its latest launch. */
    uint32_t first_gap;
    uint32_t opening[4]; /* The streak's first three gaps, and then its latest. */
    uint32_t long_gap;   /* Its latest gap that was longer than a step. */
    uint32_t run;        /* How many launches its latest run of equal gaps spanned. */
    uint64_t run_end;    /* The position at which that run ended. */
    uint64_t first;      /* The position of its first launch. */
    uint64_t since;      /* The time at which the streak was first considered. */
};

extern struct recurrence recurrences[MAX_RECURRENCES];
extern unsigned recurrence_count;
extern uint16_t recurrence_slots[1 << SLOT_BITS]; /* Each is an index plus one, or 0. */

#define EACH_KERNEL_SINCE(name, position)                                                          \
    for (struct recurrence * (name) = recurrences; (name) < recurrences + recurrence_count;        \
         (name)++)                                                                                 \
        if ((name)->last > (position) && !(name)->is_pair)

static inline uint16_t *recurrence_slot(uint64_t key)
{
    uint64_t at = index_of_address(key, SLOT_BITS);
    while (recurrence_slots[at] && recurrences[recurrence_slots[at] - 1].key != key) {
        at = (at + 1) % COUNT_OF(recurrence_slots);
    }
    return &recurrence_slots[at];
}

/* A full table forgets its stalest rows and moves the others, which spoils pointers to them. */
struct recurrence *recurrence_add(uint64_t key, uint64_t position);

static inline struct recurrence *recurrence_of(uint64_t key, uint64_t position)
{
    unsigned index = *recurrence_slot(key);
    return index ? &recurrences[index - 1] : recurrence_add(key, position);
}

static inline bool is_alike(uint64_t length, uint64_t period)
{
    return length - period + period / ALIKE_DIVISOR <= period / ALIKE_DIVISOR * 2;
}

/* Notes a launch and returns the streak. `telling` is that field of `struct signs`. */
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
    kernel->gap_before = kernel->gap;
    kernel->gap = gap;
    kernel->thread_gap = thread_gap;
    kernel->opening[streak < 4 ? streak - 1 : 3] = gap;
    if (kernel->exact >= INNER_REPEATS - 1 && gap > 1) {
        uint64_t run = (uint64_t)(kernel->exact + 1) * gap;
        kernel->run = run < MAX_GAP ? (uint32_t)run : MAX_GAP;
        kernel->run_end = position;
    }
    return streak;
}
