#include "main/writer.h"

#include "dispatch/gpu.h"
#include "measure/cupti/tracer.h"
#include "measure/steps/steps.h"
#include "record/catch_up.h"
#include "record/disk.h"
#include "record/encode.h"
#include "record/file.h"
#include "state/event.h"
#include "state/measurement.h"
#include "state/thread.h"
#include "state/unseen.h"
#include "state/wake.h"
#include "window/window.h"

/* The writer comes this often, so a kill loses about this much. */
#define TICK (100 * MILLISECOND)
#define IDLE_TICK SECOND

static _Atomic bool finishing;
static _Atomic uint32_t finished;

static void encode_item(const struct item *item)
{
    measurements[item->user]->encode(item);
}

static void read_queues(bool exiting)
{
    encode_events();
    for (struct thread *thread = threads; thread; thread = thread->next) {
        queue_drain(&thread->queue, encode_item);
    }
    encode_losses(exiting);
}

/* One round. Returns true if every window so far is closed and written whole. */
static bool tend(bool exiting, bool flush)
{
    static uint32_t settled_edges;
    catch_up_begin_round();
    struct round round = {.edges = window_edges, .exiting = exiting};
    round.closed = round.edges % 2 == 0 && (exiting || !threads_are_admitted());

    /* Calls first, so that they reach the file even if CUPTI hangs, and again before their work. */
    read_queues(exiting);
    if (flush || round.closed) {
        file_flush();
        TELL_MEASUREMENTS(flush, exiting);
        read_queues(exiting);
    }
    round.settled = round.closed;
    for (size_t i = 0; i < MEASUREMENT_COUNT; i++) {
        if (measurements[i]->settle && !measurements[i]->settle(&round)) {
            round.settled = false;
        }
    }
    if (round.settled && round.edges != settled_edges && !gpu_faulted) {
        settled_edges = round.edges;
        EVENT("settled", NUMBER("window", round.edges / 2));
    }
    encode_events();
    file_flush();
    catch_up_end_round(settled_edges);
    return round.settled;
}

static void *run(void *unused)
{
    thread_set_ours(true);
    file_open();
    bool exiting = false;
    bool retired = false;
    uint64_t next_tick = 0;
    uint64_t drain_pause = MILLISECOND;
    for (;;) {
        uint32_t rung = writer_bell;
        if (finishing && !exiting) {
            exiting = true;
            window_exit();
        }
        bool done = !retired && !steps_are_followed() && !window_triggers;
        bool due = now() >= next_tick;
        if (due && window_current) {
            unseen_count_faults();
        }
        bool settled = tend(exiting, due);
        if (settled && done && window_status().phase == PHASE_DONE) {
            retired = true;
            window_retire();
        }
        if (settled && exiting) {
            break;
        }
        next_tick = due ? now() + TICK : next_tick;
        /* Most drains are over at once, so look again soon, and then less and less often. */
        bool draining = !settled && (!window_current || tracer_is_draining());
        drain_pause = !draining                ? MILLISECOND
                      : drain_pause < TICK / 4 ? 2 * drain_pause
                                               : drain_pause;
        next_tick = draining ? now() + drain_pause : next_tick;
        wait_while(&writer_bell, rung, settled ? now() + IDLE_TICK : next_tick);
    }
    finished = 1;
    wake_all(&finished);
    return unused;
}

int writer_start(void)
{
    int error = disk_start();
    return error ? error : spawn("cushim:writer", run, NULL);
}

void writer_finish(uint64_t deadline)
{
    static _Atomic bool gave_up;
    finishing = true;
    wake(&writer_bell);
    if (!gave_up && !(wait_while(&finished, 0, deadline) && disk_wait(deadline)) &&
        !atomic_exchange(&gave_up, true)) {
        say("cushim: CUPTI or the disk did not answer in time, so the recording is incomplete.\n");
    }
}
