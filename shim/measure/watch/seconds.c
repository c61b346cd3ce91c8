#include "measure/watch/seconds.h"

#include <limits.h>

#include "measure/python/owner.h"
#include "measure/python/source.h"
#include "measure/python/threads.h"
#include "measure/steps/steps.h"
#include "measure/watch/board.h"
#include "measure/watch/poll.h"
#include "measure/watch/replay.h"
#include "record/encode.h"
#include "state/wake.h"

#define MAX_GPU_ROWS 12
#define SECONDS_REMEMBERED 5
/* A launch that finds its stream idle is seen about this much too long or too short. */
#define BLUR (3 * MICROSECOND)
/* A second gives no figure if more than these parts of it are in doubt. */
#define DOUBT_IN_BUSY_SHARE 0.05 /* of the second */
#define DOUBT_IN_KERNELS 0.15    /* of its busy time */

struct second_item {
    struct item item;
    struct second_record record;
    const char *names[SECOND_ROWS];
    const char *stands_at;
    struct source *source;
    uint32_t line;
};

static uint64_t due_at;
static bool has_ended;
static struct recent {
    uint64_t duration; /* 0 if it had no figure */
    uint64_t busy;
} recent[SECONDS_REMEMBERED];
static uint64_t closed;

static uint64_t at_most(uint64_t value, uint64_t limit)
{
    return value < limit ? value : limit;
}

static uint32_t in_units(uint64_t time, uint64_t unit)
{
    return (uint32_t)at_most((time + unit / 2) / unit, UINT32_MAX);
}

static uint8_t flags_of(const struct second_tally *tally, uint64_t duration)
{
    uint64_t busy = 0;
    for (size_t device = 0; device < MAX_GPUS; device++) {
        busy += tally->busy[device].time;
    }
    double doubt = (double)(tally->unsure + tally->shallow_launches * BLUR);
    bool no_share = doubt > DOUBT_IN_BUSY_SHARE * (double)duration || 2 * tally->missed > duration;
    bool no_kernels = no_share || doubt + (double)tally->unnamed > DOUBT_IN_KERNELS * (double)busy;
    return (no_share ? SECOND_NO_BUSY_SHARE : 0) | (no_kernels ? SECOND_NO_KERNELS : 0) |
           (tally->in_window ? SECOND_IN_WINDOW : 0);
}

static void add_gpus(struct second_record *record, uint64_t duration, double scale)
{
    uint64_t total = 0;
    for (uint32_t device = 0; device < MAX_GPUS && record->devices < MAX_GPU_ROWS; device++) {
        if (board.gpus[device].is_used) {
            uint64_t busy =
                at_most((uint64_t)((double)board.tally.busy[device].time * scale), duration);
            total += busy;
            record->rows[record->devices++] = (struct second_row){
                device, (uint16_t)at_most(board.tally.busy[device].samples, UINT16_MAX),
                (uint16_t)at_most(in_units(busy, MILLISECOND), UINT16_MAX)};
        }
    }
    bool has_share = !(record->flags & SECOND_NO_BUSY_SHARE);
    recent[closed++ % SECONDS_REMEMBERED] =
        has_share ? (struct recent){duration, total / (record->devices + !record->devices)}
                  : (struct recent){0};
}

static void take_fresh_samples(struct second_record *record, double scale)
{
    uint64_t total = 0;
    for (struct named *named = board_names; named; named = named->next) {
        if (!(record->flags & SECOND_NO_KERNELS)) {
            uint64_t time = (uint64_t)((double)named->fresh_time * scale);
            named->time += time;
            named->samples += named->fresh_samples;
            total += time;
        }
        named->fresh_time = named->fresh_samples = 0;
    }
    record->work_us = in_units(total, MICROSECOND);
}

/* Gives the free rows to the names with the most time. Returns whether it filled any. */
static bool add_names(struct second_item *item)
{
    size_t row = item->record.devices;
    for (; row < SECOND_ROWS; row++) {
        struct named *most = NULL;
        for (struct named *named = board_names; named; named = named->next) {
            most = named->samples && (!most || named->time > most->time) ? named : most;
        }
        if (!most) {
            break;
        }
        struct second_row *into = &item->record.rows[row];
        into->samples = (uint16_t)at_most(most->samples, UINT16_MAX);
        into->milliseconds = (uint16_t)at_most(most->time / MILLISECOND, UINT16_MAX);
        item->names[row] = most->name;
        most->samples -= into->samples;
        most->time -= into->milliseconds * MILLISECOND;
    }
    return row > item->record.devices;
}

static void note_queues(struct second_item *item)
{
    uint64_t queued = 0;
    const struct standing *longest = NULL;
    for (const struct standing *each = board.standings; each < board.standings + MAX_STREAMS;
         each++) {
        if (each->load == LOAD_BUSY) {
            queued += each->in_call + (each->given > each->from ? each->given - each->from : 0);
            if (each->name != board_waiting && (!longest || each->since < longest->since)) {
                longest = each;
            }
        }
    }
    item->record.queued = (uint16_t)at_most(queued, UINT16_MAX);
    item->stands_at = !queued ? board.last_name : longest ? longest->name : board_waiting;
}

static void send(const struct second_item *made)
{
    struct thread *thread = thread_get();
    struct second_item *item =
        thread ? queue_reserve(&thread->queue, FOR_WATCH, sizeof *item) : NULL;
    if (item) {
        struct item head = item->item;
        *item = *made;
        item->item = head;
        queue_commit(&thread->queue, &item->item);
    }
}

/* The caller has the board's lock. */
static void close_second(struct second_item *item)
{
    struct second_tally *tally = &board.tally;
    uint64_t time = now();
    uint64_t unsampled = time - board.accounted_until;
    if (board.is_asleep || unsampled > LONGEST_SAMPLE) {
        tally->missed += board.is_asleep ? 0 : unsampled;
        board.accounted_until = time;
    }
    replay_rings();
    uint64_t duration = board.accounted_until - tally->since;
    double scale =
        duration > tally->missed ? (double)duration / (double)(duration - tally->missed) : 0;
    item->record = (struct second_record){
        .end = board.accounted_until,
        .duration_us = in_units(duration, MICROSECOND),
        .launches = (uint32_t)at_most(tally->launches, UINT32_MAX),
        .step = (uint32_t)replay_step(),
        .steps = (uint32_t)tally->steps,
        .steps_us = in_units(tally->step_time, MICROSECOND),
        .longest_step_us = in_units(tally->longest_step, MICROSECOND),
        .still_ms = in_units(board_still_for(time), MILLISECOND),
        .samples = (uint16_t)at_most(tally->samples, UINT16_MAX),
        .loop = (uint16_t)steps_loop().number,
        .flags = flags_of(tally, duration),
    };
    add_gpus(&item->record, duration, scale);
    take_fresh_samples(&item->record, scale);
    add_names(item);
    note_queues(item);
    *tally = (struct second_tally){.since = board.accounted_until};
    send(item);
}

void seconds_begin(void)
{
    board.tally.since = board.accounted_until = board.polled_at = board.gpus[0].moved_at = now();
    due_at = board.tally.since + SECOND;
}

void seconds_close_if_due(void)
{
    uint64_t time = now();
    if (time < due_at) {
        return;
    }
    due_at = time - due_at < SECOND / 2 ? due_at + SECOND : time + SECOND;
    const struct thread_stack *stack = python_read_thread(python_launching_thread());
    const struct frame *line = stack && stack->depth ? python_line_in(stack->frames) : NULL;
    struct second_item item = {.source = line ? line->source : NULL, .line = line ? line->line : 0};
    pthread_mutex_lock(&board_lock);
    if (!has_ended) {
        close_second(&item);
    }
    pthread_mutex_unlock(&board_lock);
    wake(&writer_bell);
}

void seconds_end(void)
{
    /* The lock's owner may be the thread that is ending the process, from a signal handler. */
    if (!lock_until(&board_lock, now() + 100 * MILLISECOND)) {
        return;
    }
    if (!has_ended) {
        has_ended = true;
        close_second(&(struct second_item){0});
        for (;;) {
            struct second_item rest = {.record.end = board.accounted_until};
            if (!add_names(&rest)) {
                break;
            }
            send(&rest);
        }
    }
    pthread_mutex_unlock(&board_lock);
}

void seconds_encode(const struct item *item)
{
    const struct second_item *second = (const struct second_item *)item;
    if (!encode_prepare(FOR_WATCH)) {
        return;
    }
    struct second_record record = second->record;
    for (size_t row = record.devices; row < SECOND_ROWS; row++) {
        record.rows[row].id = encode_name(second->names[row]);
    }
    record.stands_at = encode_name(second->stands_at);
    if (second->source) {
        char line[PATH_MAX + 16] = "";
        append(line, sizeof line, "%s:%u", second->source->path, second->line);
        record.line = encode_name(line);
        python_source_sum(second->source); /* for a stack, should the program stop in this file */
    }
    encode_put(CHUNK_SECONDS, (struct chunk_key){0}, &record, sizeof record);
}

double seconds_busy_share(bool *is_brief)
{
    struct recent sum = {0};
    uint64_t with_figure = 0;
    for (size_t i = 0; i < SECONDS_REMEMBERED; i++) {
        sum.duration += recent[i].duration;
        sum.busy += recent[i].busy;
        with_figure += recent[i].duration != 0;
    }
    *is_brief = 2 * with_figure < at_most(closed, SECONDS_REMEMBERED);
    return sum.duration && !*is_brief ? (double)sum.busy / (double)sum.duration : -1;
}
