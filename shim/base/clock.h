/* The time of now(), at half its price. Each clock belongs to one thread.
 *
 * It reads the processor's counter, and carries the system's clock forward by that for 100 us at
 * most, so a counter that drifts, jumps or differs between cores can do little harm. It never goes
 * back, and may be 250 ns ahead of now(): times that are compared closely must all come from it. */
#pragma once

#include "base/sys.h"

struct clock {
    uint64_t count; /* the counter's value, and the time, when both were last read */
    uint64_t time;
    /* For this many counts, the time can be worked out from those two. */
    uint64_t span;
    uint64_t rate; /* 2^32 times the nanoseconds of a count; 0 while it is not trusted */
    uint64_t latest;
    /* The last measurement of the rate. */
    uint64_t measured_count;
    uint64_t measured_time;
    double measured_rate;
    uint64_t next_measurement;
};

static inline uint64_t clock_counter(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t count = 0;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}

/* Asks the system, and returns its time. */
uint64_t clock_set(struct clock *clock);

static inline uint64_t clock_read(struct clock *clock)
{
    uint64_t passed = clock_counter() - clock->count;
    uint64_t time =
        passed < clock->span ? clock->time + (passed * clock->rate >> 32) : clock_set(clock);
    clock->latest = time > clock->latest ? time : clock->latest;
    return clock->latest;
}

/* Carries the clock forward for up to 3 ms, so it may be 2 us off. Returns 0 after a longer time.
 */
static inline uint64_t clock_read_roughly(const struct clock *clock)
{
    uint64_t passed = clock_counter() - clock->count;
    return passed < 30 * clock->span ? clock->time + (passed * clock->rate >> 32) : 0;
}
