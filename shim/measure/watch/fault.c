#include "measure/watch/fault.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "measure/python/owner.h"
#include "measure/python/python.h"
#include "measure/watch/incident.h"
#include "measure/watch/replay.h"
#include "record/catch_up.h"
#include "state/event.h"

/* The message waits this long to say where the program heard of it. */
#define HEARING_WAIT (200 * MILLISECOND)
/* A thread of the program waits at most this long for the words, and as long again for the disk. */
#define LONGEST_WAIT (2 * SECOND)

_Atomic bool fault_was_seen;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct incident latest;
static uint64_t noticed_at;
static bool was_printed;
static bool was_heard;
static _Atomic bool may_recur;

static bool has_work_in(const void *context)
{
    bool any = false;
    EACH_STREAM (stream) {
        any |= stream->handle && stream->context == context && !stream->has_faulted &&
               stream->finished < stream->given;
    }
    return any;
}

/* A look can be older than the end of its context, whose handle the next one may have again. */
static bool is_still_there(unsigned place, uint32_t id)
{
    return streams[place].handle && streams[place].id == id;
}

/* When the last of the busy streams was seen to stop. */
static uint64_t stopped_at(uint64_t time)
{
    uint64_t latest_move = 0;
    for (unsigned place = 0; place < stream_count; place++) {
        const struct standing *each = &board.standings[place];
        if (each->load == LOAD_BUSY && each->since > latest_move &&
            is_still_there(place, each->id)) {
            latest_move = each->since;
        }
    }
    return latest_move ? latest_move : time;
}

static void report(int status, uint64_t time)
{
    /* From now on, whichever call tells the program waits until this is on the disk. */
    hooks_need(FOR_WATCH, (struct hooks){.driver = ROLES_ALL});
    uint64_t asked_at = board_look_began_at;
    pthread_mutex_lock(&board_lock);
    replay_rings();
    struct suspects *suspects = suspects_of_fault(asked_at ? asked_at : time);
    incident_begin(&latest, "fault", stopped_at(time), suspects);
    pthread_mutex_unlock(&board_lock);

    const struct fault *fault = gpu_fault_of(status);
    latest.error = status;
    latest.blames_no_work = fault->is_hardware;
    append(latest.title, sizeof latest.title, "%s (error %d)", fault->words, status);
    incident_add_step(&latest);
    if (fault->is_hardware) {
        append(
            latest.text, sizeof latest.text,
            "This is a fault of the hardware, and not of the program. Look for Xid errors in the "
            "host's kernel log, and run the job on another GPU.");
    }
    incident_add_suspects(&latest, suspects);
    incident_record(&latest, suspects);
    free(suspects);
    noticed_at = time;
    was_printed = was_heard = may_recur = false;
    fault_was_seen = true;
}

/* The caller has the lock. */
static void meet(void *context, int status, uint64_t time)
{
    if (!fault_was_seen || (may_recur && has_work_in(context))) {
        report(status, time);
    }
    EACH_STREAM (stream) {
        if (stream->handle && stream->context == context) {
            stream->has_faulted = true;
        }
    }
}

void fault_notice(unsigned place, uint32_t id, int status)
{
    uint64_t time = now();
    pthread_mutex_lock(&lock);
    void *context = streams[place].context;
    if (is_still_there(place, id)) {
        gpu_note_status(status);
        meet(context, status, time);
    }
    pthread_mutex_unlock(&lock);
}

static void tell_of_hearing(const struct cushim_call *call, const struct frame *line)
{
    char place[PATH_MAX] = "";
    char more[PATH_MAX] = "";
    bool is_one_line = !was_printed && !strchr(latest.text, '\n');
    append(more, sizeof more, "%sThe program heard of it %s ", is_one_line ? " " : "\n",
           line ? "at" : "in");
    if (line) {
        incident_add_line(place, sizeof place, line, true);
        incident_add_line(more, sizeof more, line, false);
    } else {
        append(more, sizeof more, "%s", call->entry->name);
    }
    EVENT("heard", NUMBER("incident", latest.number), TEXT("call", call->entry->name),
          TEXT(line ? "line" : NULL, place));
    if (was_printed) {
        *latest.text = '\0';
    }
    incident_print(&latest, more);
    was_printed = was_heard = true;
}

void fault_hear(const struct cushim_call *call, int status)
{
    uint64_t time = now();
    if (!board_is_up) {
        return;
    }
    void *context = NULL;
    driver.get_context(&context);
    /* Before the lock, since it may call the loader. */
    const struct frame *line = python_line_in(python_stack_here(time));
    if (!lock_until(&lock, time + LONGEST_WAIT)) {
        return;
    }
    int cancelling = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    meet(context, status, time);
    if (!was_heard) {
        tell_of_hearing(call, line);
        catch_up_with_events(now() + LONGEST_WAIT);
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancelling, NULL);
}

void fault_tell_if_unheard(bool is_ending)
{
    /* The lock's owner may be waiting for the writer, which may be the caller. */
    if (lock_until(&lock, is_ending ? now() + HEARING_WAIT : 0)) {
        if (fault_was_seen && !was_printed && (is_ending || now() > noticed_at + HEARING_WAIT)) {
            was_printed = true;
            incident_print(&latest, "");
        }
        pthread_mutex_unlock(&lock);
    }
}

void fault_note_new_start(void)
{
    /* A fault that is being met must be done with before the program makes new streams. */
    bool has_lock = board_is_up && lock_until(&lock, now() + LONGEST_WAIT);
    if (fault_was_seen) {
        may_recur = true;
        hooks_need(FOR_WATCH, (struct hooks){.driver = ROLES_WATCHED});
    }
    if (has_lock) {
        pthread_mutex_unlock(&lock);
    }
}

bool fault_title(char *title)
{
    bool stands = fault_was_seen && !may_recur;
    if (stands && lock_until(&lock, now() + HEARING_WAIT)) {
        memcpy(title, latest.title, TITLE_BYTES);
        pthread_mutex_unlock(&lock);
    }
    return stands;
}
