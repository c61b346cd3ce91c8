#include "dispatch/outlook.h"

#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/streams.h"

/* A stream that has had no launch for this long is taken to be out of use. */
#define DISUSE (10 * SECOND)

enum load { UNKNOWN, IDLE, BUSY };

/* With `only_marks`, a thread is inside the driver: it may have the stream's own lock there, or be
 * beginning a capture, which a query would break. The caller has our lock on the stream. */
static enum load load_of(struct stream *stream, bool only_marks, bool *moved)
{
    void *handle = stream->handle;
    if (!handle || driver.set_context(stream->context) != 0) {
        return UNKNOWN;
    }
    marks_look(&stream->marks, stream->marks.placed);
    *moved |= stream->surveyed != stream->marks.passed;
    stream->surveyed = stream->marks.passed;
    if (stream->marks.passed < stream->marks.placed) {
        return BUSY;
    }
    if (handle == STREAM_DESTROYED) {
        return IDLE;
    }
    const struct thread *self = thread_get();
    int capturing = 0;
    if (only_marks || (stream->owner && !(self && self->id == stream->owner)) ||
        (gpu_captures > 0 && (driver.is_capturing(handle, &capturing) != 0 || capturing))) {
        return UNKNOWN;
    }
    return driver.stream_query(handle) == NOT_READY ? BUSY : IDLE;
}

/* A stream that was only used to set things up, before the busy ones began, does not count. */
static bool is_saturated(const enum load *loads, unsigned count)
{
    uint64_t busy_since = UINT64_MAX;
    for (unsigned i = 0; i < count; i++) {
        uint64_t first = streams[i].first_launch_at;
        busy_since = loads[i] == BUSY && first && first < busy_since ? first : busy_since;
    }
    uint64_t time = now();
    for (unsigned i = 0; i < count; i++) {
        uint64_t last = streams[i].last_launch_at;
        if (loads[i] != BUSY && last > busy_since && last + DISUSE > time) {
            return false;
        }
    }
    return busy_since != UINT64_MAX;
}

struct outlook outlook_survey(void)
{
    bool submitting = threads_are_submitting();
    struct outlook outlook = {.busy = submitting};
    enum load loads[MAX_STREAMS] = {UNKNOWN};
    unsigned count = stream_count;
    void *context = NULL;
    driver.get_context(&context);
    struct manners before = begin_own_calls();
    for (unsigned i = 0; i < count; i++) {
        if (pthread_mutex_trylock(&streams[i].lock) == 0) {
            loads[i] = load_of(&streams[i], submitting, &outlook.moved);
            pthread_mutex_unlock(&streams[i].lock);
        } else if (streams[i].finished < streams[i].given) {
            loads[i] = BUSY; /* The polling thread is asking about it. */
        }
        outlook.busy |= loads[i] == BUSY;
    }
    driver.set_context(context);
    end_own_calls(before);
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct stream *wanted = thread->arriving ? thread->stream.known : NULL;
        outlook.starved |= wanted && loads[wanted - streams] == IDLE;
    }
    outlook.saturated = (submitting && !streams_are_several) || is_saturated(loads, count);
    return outlook;
}
