#include "record/catch_up.h"

#include "record/disk.h"
#include "state/process.h"
#include "state/wake.h"
#include "window/window.h"

/* The most that the program waits here for one window. A round usually takes under a millisecond.
 */
#define BUDGET (20 * MILLISECOND)

static _Atomic uint32_t rounds_begun;
static _Atomic uint32_t rounds_ended;
static _Atomic uint32_t settled;

void catch_up_begin_round(void)
{
    rounds_begun++;
}

void catch_up_end_round(uint32_t settled_edges)
{
    settled = settled_edges;
    wake(&rounds_ended);
}

void catch_up_if_closed(void)
{
    static _Atomic uint32_t charged_edges;
    static _Atomic uint64_t spent;
    uint32_t edges = window_edges;
    if (edges % 2 || !edges || !rounds_begun || process_is_ending) {
        return;
    }
    if (charged_edges != edges) {
        charged_edges = edges;
        spent = 0;
    }
    uint64_t so_far = spent;
    if (so_far >= BUDGET) {
        return;
    }
    uint64_t began = now();
    uint64_t deadline = began + BUDGET - so_far;
    uint32_t next_round = rounds_begun + 1;
    if (settled != edges) {
        wake(&writer_bell);
        wait_for_count(&rounds_ended, next_round, deadline);
    }
    bool whole = settled == edges;
    disk_wait(deadline);
    spent = whole ? BUDGET : so_far + now() - began;
}

void catch_up_with_events(uint64_t deadline)
{
    uint32_t next_round = rounds_begun + 1;
    wake(&writer_bell);
    if (!process_is_ending && wait_for_count(&rounds_ended, next_round, deadline)) {
        disk_wait(deadline);
    }
}
