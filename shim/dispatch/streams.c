#include "dispatch/streams.h"

#include "config/config.h"
#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "dispatch/marks.h"

/* Beyond this many, the one that was used longest ago is forgotten. */
#define MAX_STREAMS 128
/* A stream that has had no launch for this long is taken to be out of use. */
#define DISUSE (10 * SECOND)
#define MARK_EVERY (2 * MILLISECOND)
#define LONGEST_MARK_INTERVAL 64 /* launches */
/* The pace of launches is taken over this long, since within a step they come in bursts. */
#define PACE_PERIOD (500 * MILLISECOND)
/* Until the pace is known, the interval between marks is the launches so far divided by this. */
#define YOUTH 256
/* Without marks, we still look at one launch in this many, to know that its stream is in use. */
#define UNMARKED_QUOTA 255
/* A thread that has a stream's lock for this long is launching, so its context is not ending. */
#define FORGET_WAIT (100 * MILLISECOND)

#define NOT_READY 600
#define CAPTURE_MODE_RELAXED 2

/* Several threads may launch into one stream. The counts need not be exact, so they take no lock.
 */
struct stream {
    _Alignas(64) void *_Atomic handle; /* NULL in a free place */
    void *_Atomic context;
    _Atomic uint32_t owner; /* the thread, if it is a thread's default stream */
    _Atomic uint64_t first_launch_at;
    _Atomic uint64_t last_launch_at;
    _Atomic uint64_t launches;
    _Atomic uint64_t next_mark;
    _Atomic uint64_t pace_since;
    _Atomic uint64_t pace_launches;
    _Atomic uint64_t paced_interval;
    /* This guards the rest, and keeps the stream from being destroyed while we ask about it. */
    pthread_mutex_t lock;
    bool refuses_marks;
    struct marks marks;
};

static struct stream streams[MAX_STREAMS];
static _Atomic unsigned stream_count;
static _Atomic bool several;

#define EACH_STREAM(name)                                                                          \
    for (struct stream * (name) = streams; (name) < streams + stream_count; (name)++)
#define SET(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static bool is_default(const void *handle)
{
    return handle == STREAM_LEGACY || handle == STREAM_PER_THREAD;
}

/* Our calls must not break a capture that another thread has begun, nor be taken for the program's
 * by a tool that we lie below. */
struct manners {
    int capture_mode;
    bool was_ours;
};

static struct manners begin_own_calls(void)
{
    struct manners before = {CAPTURE_MODE_RELAXED, thread_set_ours(true)};
    driver.exchange_capture_mode(&before.capture_mode);
    return before;
}

static void end_own_calls(struct manners before)
{
    driver.exchange_capture_mode(&before.capture_mode);
    thread_set_ours(before.was_ours);
}

/* The caller has the stream's lock. */
static void vacate(struct stream *stream)
{
    stream->handle = NULL;
    if (stream->marks.capacity) {
        struct manners before = begin_own_calls();
        marks_destroy(&stream->marks);
        end_own_calls(before);
    }
    for (struct thread *thread = threads; thread; thread = thread->next) {
        struct stream *expected = stream;
        if (atomic_compare_exchange_strong(&thread->stream.known, &expected, NULL)) {
            thread->stream.quota_left = 0;
        }
    }
    stream->first_launch_at = stream->last_launch_at = stream->launches = stream->next_mark = 0;
    stream->pace_since = stream->pace_launches = stream->paced_interval = 0;
    stream->refuses_marks = false;
}

static struct stream *find(const void *handle, const void *context, uint32_t owner)
{
    EACH_STREAM (stream) {
        if (stream->handle == handle && stream->owner == owner &&
            (!context || stream->context == context)) {
            return stream;
        }
    }
    return NULL;
}

static struct stream *choose_place(void)
{
    struct stream *stalest = streams;
    EACH_STREAM (stream) {
        if (!stream->handle) {
            return stream;
        }
        stalest = stream->last_launch_at < stalest->last_launch_at ? stream : stalest;
    }
    return stream_count < MAX_STREAMS ? &streams[stream_count++] : stalest;
}

static struct stream *add(void *handle, void *context, uint32_t owner)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!context && driver.stream_context(handle, &context) != 0) {
        return NULL;
    }
    pthread_mutex_lock(&lock);
    struct stream *stream = find(handle, context, owner);
    struct stream *place = stream ? NULL : choose_place();
    if (place && pthread_mutex_trylock(&place->lock) == 0) {
        vacate(place);
        place->context = context;
        place->owner = owner;
        place->handle = handle;
        pthread_mutex_unlock(&place->lock);
        stream = place;
    }
    pthread_mutex_unlock(&lock);
    return stream;
}

static struct stream *stream_of(const struct cushim_call *call)
{
    void *handle = gpu_stream_of(call);
    void *context = NULL;
    if (is_default(handle) && (driver.get_context(&context) != 0 || !context)) {
        return NULL;
    }
    uint32_t owner = handle == STREAM_PER_THREAD ? call->thread->id : 0;
    struct stream *stream = find(handle, context, owner);
    return stream ? stream : add(handle, context, owner);
}

static uint64_t mark_interval(struct stream *stream, uint64_t launches, uint64_t time)
{
    uint64_t since = stream->pace_since;
    if (time > since + PACE_PERIOD) {
        uint64_t made = launches > stream->pace_launches ? launches - stream->pace_launches : 0;
        SET(stream->paced_interval, since ? 1 + made * MARK_EVERY / (time - since) : 0);
        SET(stream->pace_since, time);
        SET(stream->pace_launches, launches);
    }
    uint64_t interval = stream->paced_interval ? stream->paced_interval : 1 + launches / YOUTH;
    return interval < LONGEST_MARK_INTERVAL ? interval : LONGEST_MARK_INTERVAL;
}

/* Returns whether a mark is due, and sets how many launches may pass before the next is. */
static bool count_launch(struct stream *stream, uint64_t time, int *quota)
{
    if (!stream->first_launch_at) {
        EACH_STREAM (other) {
            several |= other->first_launch_at != 0;
        }
        stream->first_launch_at = time;
    }
    SET(stream->last_launch_at, time);
    uint64_t launches = stream->launches + 1;
    SET(stream->launches, launches);
    if (!several) {
        *quota = UNMARKED_QUOTA;
        return false;
    }
    uint64_t next = stream->next_mark;
    bool due = launches >= next;
    if (due) {
        next = launches + mark_interval(stream, launches, time);
        SET(stream->next_mark, next);
    }
    *quota = next - launches < LONGEST_MARK_INTERVAL ? (int)(next - launches) - 1
                                                     : LONGEST_MARK_INTERVAL - 1;
    return due;
}

bool streams_note(const struct cushim_call *call)
{
    struct last_stream *last = &call->thread->stream;
    void *given = stream_in(call->config, call->stream);
    bool launches = has_role(call->entry, ROLES_LAUNCH);
    if (launches && streams_can_skip(call->thread, given)) {
        return false;
    }
    struct stream *stream = last->known;
    if (stream && last->quota > last->quota_left) {
        SET(stream->launches, stream->launches + (uint64_t)(last->quota - last->quota_left));
    }
    /* Only these ever hold the program. */
    bool wanted = config.measure & MEASURE_GPU || config.has_listener;
    stream = wanted ? stream_of(call) : NULL;
    int quota = wanted ? 0 : UNMARKED_QUOTA;
    bool due = stream && launches && count_launch(stream, clock_read(&call->thread->clock), &quota);
    if (stream && gpu_has_several_contexts && is_default(stream->handle)) {
        quota = 0;
    }
    last->handle = given;
    last->quota = quota;
    SET(last->quota_left, quota);
    SET(last->known, stream);
    return due;
}

void streams_mark(struct thread *thread)
{
    struct stream *stream = thread->stream.known;
    void *context = NULL;
    if (!stream || driver.get_context(&context) != 0 || pthread_mutex_trylock(&stream->lock) != 0) {
        return;
    }
    if (stream == thread->stream.known && context == stream->context && !stream->refuses_marks) {
        struct manners before = begin_own_calls();
        stream->refuses_marks = !marks_place(&stream->marks, stream->handle);
        end_own_calls(before);
    }
    pthread_mutex_unlock(&stream->lock);
}

void streams_forget(const void *handle)
{
    EACH_STREAM (stream) {
        if (stream->handle && (!handle || stream->handle == handle) &&
            lock_until(&stream->lock, now() + FORGET_WAIT)) {
            vacate(stream);
            pthread_mutex_unlock(&stream->lock);
        }
    }
}

void streams_look_again(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        thread->stream.quota_left = 0;
    }
}

enum load { UNKNOWN, IDLE, BUSY };

/* With `only_marks`, a thread is inside the driver: it may have the stream's own lock there, or be
 * beginning a capture, which a query would break. The caller has our lock on the stream. */
static enum load load_of(struct stream *stream, bool only_marks, bool *moved)
{
    void *handle = stream->handle;
    if (!handle || driver.set_context(stream->context) != 0) {
        return UNKNOWN;
    }
    *moved |= marks_look(&stream->marks);
    if (stream->marks.passed < stream->marks.placed) {
        return BUSY;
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

struct outlook streams_survey(void)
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
            outlook.busy |= loads[i] == BUSY;
            pthread_mutex_unlock(&streams[i].lock);
        }
    }
    driver.set_context(context);
    end_own_calls(before);
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct stream *wanted = thread->arriving ? thread->stream.known : NULL;
        outlook.starved |= wanted && loads[wanted - streams] == IDLE;
    }
    outlook.saturated = (submitting && !several) || is_saturated(loads, count);
    return outlook;
}
