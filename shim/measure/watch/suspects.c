#include "measure/watch/suspects.h"

#include <stdlib.h>
#include <string.h>

#include "measure/python/owner.h"

/* A ring has room for this many calls after a full queue, several times over. */
#define KEEP_AFTER_CALLS 1024
/* A fault stops the GPU for 20 ms or more before the driver tells of it. So a look less than this
 * before that has seen where it stopped, provided that the stream did stand still. */
#define LATEST_LOOK (18 * MILLISECOND)
#define SHORTEST_STANDSTILL (4 * MILLISECOND)
/* Work that was lost from sight may go on for this long. */
#define LOST_WORK_LASTS (10 * SECOND)

/* The first of a stream's work after some number. One more is kept than can be listed. */
struct run {
    uint32_t id;
    uint64_t from;
    unsigned count;
    struct kept_call calls[MAX_SUSPECTS + 1];
};

static struct run *kept_runs[MAX_STREAMS];

static void gather(struct run *run, uint32_t id, uint64_t from)
{
    if (run->id != id || run->from != from) {
        *run = (struct run){.id = id, .from = from};
    }
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct ring *ring = &thread->ring;
        struct kept_call call;
        for (uint64_t at = ring->added; at && ring_read(ring, at - 1, &call); at--) {
            if (call.stream == id && call.number <= from) {
                break;
            }
            if (call.stream == id && call.number - from <= COUNT_OF(run->calls)) {
                run->calls[call.number - from - 1] = call;
            }
        }
    }
    while (run->count < COUNT_OF(run->calls) && run->calls[run->count].entry) {
        run->count++;
    }
}

void suspects_keep_if_standing(unsigned place)
{
    static uint64_t calls_when_it_stopped[MAX_STREAMS];
    const struct standing *standing = &board.standings[place];
    if (standing->seen == standing->since) {
        calls_when_it_stopped[place] = board.calls;
    }
    if (standing->load != LOAD_BUSY ||
        board.calls - calls_when_it_stopped[place] < KEEP_AFTER_CALLS) {
        return;
    }
    struct run *run = kept_runs[place] =
        kept_runs[place] ? kept_runs[place] : calloc(1, sizeof *run);
    if (run && (run->id != standing->id || run->from != standing->from)) {
        gather(run, standing->id, standing->from);
    }
}

static void add(struct stream_suspects *stream, const struct kept_call *call)
{
    struct suspect *suspect = &stream->each[stream->count++];
    const struct named *named = board_named(call->name);
    suspect->call = *call;
    if (call->stack) {
        suspect->lines[0] = python_line_in(call->stack);
    } else if (named) {
        memcpy((void *)suspect->lines, (const void *)named->lines, sizeof suspect->lines);
    }
}

/* Work that runs inside a call is in no ring yet. */
static bool add_call_in_progress(struct stream_suspects *into, const struct stream *stream)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        struct kept_call call = {.entry = thread->watched.entry,
                                 .name = thread->watched.running,
                                 .start = now(),
                                 .number = into->given};
        if (thread->watched.stream == stream && call.entry && call.name) {
            add(into, &call);
            return true;
        }
    }
    return false;
}

/* Whether work that has a later number than the mark may still be the cause. */
static bool is_entangled(const struct run *run, unsigned at, uint64_t mark_time, bool is_fault)
{
    const struct kept_call *call = &run->calls[at];
    const struct kept_call *before = &run->calls[at - 1];
    return call->start < mark_time || (is_fault && call->overlaps && before->overlaps);
}

/* `pinned` says that the stream has not come beyond the place at which it was last seen. Returns
 * whether all that it may stand at is listed. */
static bool list_stream(struct suspects *all, unsigned place, bool pinned, bool is_fault)
{
    const struct stream *stream = &streams[place];
    const struct standing *standing = &board.standings[place];
    struct stream_suspects *into = &all->streams[all->count];
    uint64_t from = stream->finished;
    into->device = stream->device;
    into->given = stream->given;
    if (from >= into->given) {
        all->count += add_call_in_progress(into, stream);
        return true;
    }
    pinned &= standing->id == stream->id && standing->load == LOAD_BUSY && standing->from == from &&
              standing->to > from;
    uint64_t wanted = (pinned ? standing->to : into->given) - from;
    struct run run = kept_runs[place] ? *kept_runs[place] : (struct run){0};
    gather(&run, stream->id, from);
    while (pinned && wanted < run.count &&
           is_entangled(&run, (unsigned)wanted, standing->mark_time, is_fault)) {
        wanted++;
    }
    for (unsigned i = 0; i < run.count && i < wanted && i < MAX_SUSPECTS; i++) {
        add(into, &run.calls[i]);
    }
    all->count += into->count != 0;
    return into->count == wanted;
}

static struct suspects *begin(uint64_t time)
{
    struct suspects *all = calloc(1, sizeof *all);
    uint64_t lost_at = streams_lost_work_at;
    if (all) {
        all->complete = !lost_at || lost_at + LOST_WORK_LASTS < time;
    }
    return all;
}

static bool is_live(const struct stream *stream)
{
    return stream->handle && !stream->has_faulted;
}

struct suspects *suspects_of_fault(uint64_t time)
{
    struct suspects *all = begin(time);
    for (unsigned place = 0; all && place < stream_count; place++) {
        const struct standing *standing = &board.standings[place];
        bool pinned = standing->seen + LATEST_LOOK > time &&
                      standing->seen - standing->since >= SHORTEST_STANDSTILL;
        if (is_live(&streams[place])) {
            all->complete &= list_stream(all, place, pinned, true);
        }
    }
    return all;
}

struct suspects *suspects_of_hang(uint64_t devices, bool stale)
{
    struct suspects *all = begin(now());
    for (unsigned place = 0; all && place < stream_count; place++) {
        if (is_live(&streams[place]) && devices >> streams[place].device % MAX_GPUS & 1) {
            all->complete &= list_stream(all, place, !stale, false);
        }
    }
    return all;
}
