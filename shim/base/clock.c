#include "base/clock.h"

#define SPAN (100 * MICROSECOND)
/* A reading of the clock that takes more nanoseconds than this was interrupted. */
#define LONGEST_READING 250
#define MEASURE_EVERY (5 * MILLISECOND)
#define AGREEMENT 0.0005
#define FIXED_POINT 4294967296.0

/* A rate is trusted only if the one before agrees: a suspend or a migration spoils one. */
static void measure_rate(struct clock *clock, uint64_t count, uint64_t time)
{
    uint64_t counted = count - clock->measured_count;
    double rate = counted ? (double)(time - clock->measured_time) / (double)counted : 0;
    bool agrees = rate > clock->measured_rate * (1 - AGREEMENT) &&
                  rate < clock->measured_rate * (1 + AGREEMENT) && rate < LONGEST_READING;
    clock->rate = agrees ? (uint64_t)(rate * FIXED_POINT) : 0;
    clock->measured_count = count;
    clock->measured_time = time;
    clock->measured_rate = rate;
}

uint64_t clock_set(struct clock *clock)
{
    uint64_t before = now();
    bool due = before >= clock->next_measurement;
    if (!clock->rate && !due) {
        return before;
    }
    uint64_t count = clock_counter();
    uint64_t time = now();
    /* After a pause the first reading is slow, as nothing of it is in the cache. */
    if (time - before > LONGEST_READING) {
        before = time;
        count = clock_counter();
        time = now();
    }
    bool sharp = time - before <= LONGEST_READING;
    if (due) {
        clock->next_measurement = time + MEASURE_EVERY;
        if (sharp) {
            measure_rate(clock, count, time);
        }
    }
    clock->count = count;
    clock->time = time;
    clock->span = sharp && clock->rate ? (SPAN << 32) / clock->rate : 0;
    return time;
}
