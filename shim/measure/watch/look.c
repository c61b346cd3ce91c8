#include "measure/watch/look.h"

#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "state/process.h"
#include "window/hold.h"

/* A thread that is giving a stream something. */
struct giver {
    bool is_there;
    const char *running;
};

/* Whether the driver can be asked about the stream itself. That would wait for a thread that is
 * blocked in it, and break its capture. While launches keep coming, a mark soon will too. */
static bool may_query(const struct stream *stream, struct giver giver, bool is_quiet)
{
    return is_quiet && !giver.is_there && !stream->owner && stream->handle != STREAM_DESTROYED &&
           gpu_captures <= 0;
}

/* The caller has the stream's lock, and its context is current. Returns the driver's error. */
static int ask(struct stream *stream, struct giver giver, bool is_quiet, struct standing *into)
{
    struct marks *marks = &stream->marks;
    uint64_t placed = marks->placed;
    int error = marks_look(marks, placed);
    uint64_t passed = marks->passed;
    if (passed) {
        streams_note_finished(stream, marks_at(marks, passed - 1)->covers);
    }
    if (error) {
        return error;
    }
    if (passed < placed) {
        const struct mark *mark = marks_at(marks, passed);
        into->load = LOAD_BUSY;
        into->to = mark->covers;
        into->mark_time = mark->time;
        into->name = into->to == stream->finished + 1 ? mark->name : NULL;
        into->marks_ahead = placed - passed;
    } else if (stream->finished >= into->given) {
        into->load = LOAD_IDLE;
    } else if (may_query(stream, giver, is_quiet)) {
        error = driver.stream_query(stream->handle);
        if (!error) {
            streams_note_finished(stream, into->given);
        }
        into->load = !error ? LOAD_IDLE : error == NOT_READY ? LOAD_BUSY : LOAD_UNSURE;
        into->to = into->given;
    }
    return error == NOT_READY ? 0 : error;
}

static int look_at(struct stream *stream, struct giver giver, void **context, struct standing *last)
{
    struct standing found = {.id = stream->id, .device = stream->device, .given = stream->given};
    bool is_live = streams_is_live(stream);
    int error = 0;
    if (is_live &&
        (stream->finished < found.given || stream->marks.passed < stream->marks.placed)) {
        found.load = LOAD_UNSURE;
        pthread_mutex_lock(&stream->lock);
        if (stream->handle && stream->id == found.id &&
            (stream->context == *context || driver.set_context(stream->context) == 0)) {
            *context = stream->context;
            error = ask(stream, giver, found.given == last->given, &found);
            streams_free_if_spent(stream);
        }
        pthread_mutex_unlock(&stream->lock);
    }
    if (is_live && found.load == LOAD_IDLE && giver.running) {
        found.load = LOAD_BUSY;
        found.name = giver.running;
        found.in_call = true;
    }
    found.from = stream->finished;
    found.seen = now();
    bool stands = found.id == last->id && found.from == last->from && found.load == last->load &&
                  found.in_call == last->in_call && (!found.in_call || found.given == last->given);
    found.since = stands ? last->since : found.seen;
    *last = found;
    return error;
}

bool look_at_streams(struct sight *sight)
{
    struct giver givers[MAX_STREAMS] = {0};
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct stream *stream = thread->watched.stream;
        const char *running = thread->watched.running;
        if (stream) {
            struct giver *giver = &givers[stream - streams];
            *giver = (struct giver){true, running ? running : giver->running};
        }
    }
    streams_are_polled = true;
    /* CUPTI comes and goes only while no thread is in the driver. */
    bool may_look = hold_is_on != ALL_HELD && !process_is_ending;
    sight->count = stream_count;
    sight->fault = 0;
    void *context = NULL;
    for (unsigned i = 0; may_look && !sight->fault && i < sight->count; i++) {
        int error = look_at(&streams[i], givers[i], &context, &sight->standings[i]);
        sight->fault = gpu_fault_of(error) ? error : 0;
        sight->faulty_place = i;
    }
    if (context) {
        driver.set_context(NULL);
    }
    streams_are_polled = false;
    return may_look;
}
