#include "measure/nccl/lull.h"

#include "measure/nccl/communicators.h"
#include "measure/nccl/track.h"
#include "measure/watch/board.h"
#include "measure/watch/host.h"
#include "state/event.h"
#include "state/wake.h"

#define UNFINISHED_LISTED 64
/* The GPU usually stops a little after the last collective, and one lull should tell of both. */
#define STEP_END (2 * SECOND)

static uint32_t lulls;
static struct {
    uint64_t since; /* 0 outside a lull */
    bool was_still; /* No GPU had moved for --hang-after either. */
} lull;

static void list(const struct collective *collective)
{
    const struct collective_record *record = &collective->record;
    const char *state = record->ended ? "finished" : record->began ? "inside" : "queued";
    uint64_t since = record->ended ? record->ended : record->began ? record->began : record->time;
    EVENT("collective", NUMBER("lull", lulls), NUMBER("communicator", record->communicator),
          NUMBER("function", record->function), NUMBER("sequence", record->sequence),
          NUMBER(record->flags & COLLECTIVE_IN_ORDER ? "order" : NULL, record->order),
          NUMBER("bytes", record->bytes), TEXT("datatype", collective->datatype),
          NUMBER("peer", record->peer < 0 ? 0 : record->peer), TEXT("state", state),
          NUMBER("since_ns", since));
}

/* Those that have ended count too: a program aborts its communicators when a peer has died. */
static bool has_others(void)
{
    bool any = false;
    for (unsigned i = 0; i < communicator_count; i++) {
        any |= communicators[i].size != 1;
    }
    return any;
}

static void begin(bool is_busy)
{
    EVENT("lull", NUMBER("lull", ++lulls), NUMBER("time_ns", now()), NUMBER("wall_ns", wall_now()),
          NUMBER("since_ns", lull.since), NUMBER("busy", is_busy));
    track_visit(UNFINISHED_LISTED, list);
    for (unsigned i = 0; i < communicator_count; i++) {
        const struct communicator *each = &communicators[i];
        if (each->is_live && each->is_announced && each->is_in_order) {
            EVENT("launched", NUMBER("lull", lulls), NUMBER("communicator", i + 1),
                  NUMBER("count", each->launched));
        }
    }
    host_record_stacks("lull", lulls, NULL, 0);
    wake(&writer_bell);
}

void lull_tick(void)
{
    if (!board_is_up) {
        return;
    }
    uint64_t since = track_still_since();
    uint64_t time = now();
    bool is_busy = false;
    pthread_mutex_lock(&board_lock);
    bool is_still = board_still_for(time) > config.hang_after;
    for (size_t device = 0; device < MAX_GPUS; device++) {
        is_busy |= board.gpus[device].load == LOAD_BUSY;
    }
    pthread_mutex_unlock(&board_lock);
    /* A process that worked on for a while has stopped somewhere else than the lull says. */
    if (lull.since && (since != lull.since || (is_still && !lull.was_still))) {
        EVENT("lull_end", NUMBER("lull", lulls), NUMBER("time_ns", time));
        lull.since = 0;
    }
    if (!lull.since && since && time > since + config.hang_after + (is_still ? 0 : STEP_END) &&
        has_others()) {
        lull.since = since;
        lull.was_still = is_still;
        begin(is_busy);
    }
}
