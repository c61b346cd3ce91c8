/* How the fake CUPTI attaches to the fake driver: through cuGetExportTable, like the real one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TOOL_TABLE_ID "cushim fake tool" /* the 16 bytes of a CUuuid */

enum work_kind { WORK_KERNEL, WORK_TO_DEVICE, WORK_TO_HOST, WORK_ON_DEVICE, WORK_PEER, WORK_FILL };

struct work {
    enum work_kind kind;
    const char *name;
    unsigned grid[3], block[3], shared_bytes;
    void *target;
    const void *source;
    uint64_t bytes;
    uint32_t value, width; /* of a fill */
    uint64_t duration;
    _Atomic uint64_t *flag; /* for FAKE_AWAIT and FAKE_RAISE */
    /* Set when it is queued. The times are CLOCK_MONOTONIC's, or FAKE_NEVER. */
    uint64_t start, end;
    uint32_t device, context, stream, graph, correlation;
};

/* The driver calls these on the program's thread, with no lock held. */
struct tool {
    uint32_t (*enter)(const char *name); /* returns the call's correlation, or 0 */
    void (*leave)(const char *name, uint32_t correlation);
    void (*queued)(const struct work *work);
};

struct tool_table {
    int (*attach)(const struct tool *tool); /* NULL detaches; waits for the GPU either way */
    uint64_t (*done_until)(void);           /* work that ends by this time has finished */
};

static inline uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
