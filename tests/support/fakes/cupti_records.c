/* The fake CUPTI's activity records. The build names each version's newest record types. */
#include <search.h>
#include <stddef.h>

#include "cupti_fake.h"

/* A client may read a buffer that it has lent, which no lock of the real CUPTI's guards either. */
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))

union record {
    CUpti_Activity any;
    KERNEL_RECORD kernel;
    COPY_RECORD copy;
    PEER_RECORD peer;
    FILL_RECORD fill;
};

struct unfinished {
    uint64_t *place; /* of the record's start and end */
    uint64_t start, end;
};

static struct buffer {
    struct buffer *next;
    uint8_t *bytes;
    size_t size, used;
    bool full;
    size_t unfinished_count;
    struct unfinished unfinished[];
} *buffers; /* the newest first */

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static size_t dropped;
static void *names;
static uint64_t clock_offset;
static CUpti_TimestampCallbackFunc own_clock;

static size_t size_of(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(KERNEL_RECORD);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(COPY_RECORD);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(PEER_RECORD);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(FILL_RECORD);
    default:
        return 0;
    }
}

static const char *kept_name(const char *name)
{
    int (*compare)(const void *, const void *) = (int (*)(const void *, const void *))strcmp;
    char **found = tfind(name, &names, compare);
    return found ? *found : *(char **)tsearch(strdup(name), &names, compare);
}

#define WHERE                                                                                      \
    .deviceId = work->device, .contextId = work->context, .streamId = work->stream,                \
    .correlationId = work->correlation, .graphId = work->graph

static CUpti_ActivityMemoryKind memory(bool on_host)
{
    return on_host ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

/* Returns the offset of the record's times. */
static size_t describe(const struct work *work, union record *record)
{
    switch (work->kind) {
    case WORK_KERNEL:
        record->kernel = (KERNEL_RECORD){
            .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            .name = kept_name(work->name),
            .registersPerThread = 32,
            .gridX = (int32_t)work->grid[0],
            .gridY = (int32_t)work->grid[1],
            .gridZ = (int32_t)work->grid[2],
            .blockX = (int32_t)work->block[0],
            .blockY = (int32_t)work->block[1],
            .blockZ = (int32_t)work->block[2],
            .dynamicSharedMemory = (int32_t)work->shared_bytes,
            WHERE,
        };
        return offsetof(KERNEL_RECORD, start);
    case WORK_FILL:
        record->fill = (FILL_RECORD){
            .kind = CUPTI_ACTIVITY_KIND_MEMSET,
            .value = work->value,
            .bytes = work->bytes,
            .memoryKind = memory(false),
            WHERE,
        };
        return offsetof(FILL_RECORD, start);
    case WORK_PEER:
        record->peer = (PEER_RECORD){
            .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
            .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
            .srcKind = memory(false),
            .dstKind = memory(false),
            .bytes = work->bytes,
            WHERE,
        };
        return offsetof(PEER_RECORD, start);
    default:
        record->copy = (COPY_RECORD){
            .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
            .copyKind = work->kind == WORK_TO_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                        : work->kind == WORK_TO_HOST ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                                                     : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
            .srcKind = memory(work->kind == WORK_TO_DEVICE),
            .dstKind = memory(work->kind == WORK_TO_HOST),
            .bytes = work->bytes,
            WHERE,
        };
        return offsetof(COPY_RECORD, start);
    }
}

static struct buffer *buffer_with_room(size_t needed)
{
    if (buffers && !buffers->full && buffers->size - buffers->used >= needed) {
        return buffers;
    }
    if (buffers) {
        buffers->full = true;
    }
    uint8_t *bytes = NULL;
    size_t size = 0, max_records = 0;
    if (request) {
        request(&bytes, &size, &max_records);
    }
    if (!bytes || size < needed) {
        return NULL;
    }
    size_t most = size / sizeof(FILL_RECORD) + size / sizeof(COPY_RECORD) + 1;
    struct buffer *buffer = malloc(sizeof *buffer + most * sizeof(struct unfinished));
    *buffer = (struct buffer){.next = buffers, .bytes = bytes, .size = size};
    return buffers = buffer;
}

/* Backwards, so that the first word, which has the kind or the start, appears last. */
UNWATCHED static void place(volatile uint64_t *target, const void *source, size_t size)
{
    for (size_t i = size / sizeof *target; i-- > 0;) {
        target[i] = ((const volatile uint64_t *)source)[i];
    }
}

void records_add(const struct work *work)
{
    static unsigned long count;
    LOCK;
    union record record;
    size_t times = describe(work, &record);
    if (!enabled[record.any.kind]) {
        return;
    }
    size_t size = size_of(record.any.kind);
    const char *every = getenv("FAKE_CUPTI_DROP");
    bool drops = every && ++count % strtoul(every, NULL, 10) == 0;
    struct buffer *buffer = drops ? NULL : buffer_with_room(size);
    if (!buffer) {
        dropped++;
        return;
    }
    uint8_t *target = buffer->bytes + buffer->used;
    place((uint64_t *)target, &record, size);
    buffer->used += size;
    buffer->unfinished[buffer->unfinished_count++] =
        (struct unfinished){(uint64_t *)(target + times), work->start, work->end};
}

/* A client's clock is only compared with the wall clock here, so it must be a whole multiple. */
static uint64_t in_clock(uint64_t time)
{
    uint64_t factor = own_clock ? (own_clock() + clock_offset / 2) / read_clock(CLOCK_REALTIME) : 1;
    return (time + clock_offset) * factor;
}

static void finish_in_place(struct buffer *buffer, uint64_t done_until)
{
    size_t left = 0;
    for (size_t i = 0; i < buffer->unfinished_count; i++) {
        struct unfinished work = buffer->unfinished[i];
        if (work.end <= done_until) {
            uint64_t times[] = {in_clock(work.start), in_clock(work.end)};
            place(work.place, times, sizeof times);
        } else {
            buffer->unfinished[left++] = work;
        }
    }
    buffer->unfinished_count = left;
}

void records_deliver(bool only_full, bool forced)
{
    /* A flush returns only once every buffer that is on its way has arrived. */
    static pthread_mutex_t delivering = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&delivering);
    pthread_mutex_lock(&cupti_lock);
    uint64_t done_until = gpu ? gpu->done_until() : 0;
    struct buffer *ready = NULL;
    for (struct buffer **link = &buffers, *buffer; (buffer = *link);) {
        bool due = buffer->full || !only_full;
        if (due) {
            finish_in_place(buffer, done_until);
        }
        if (due && (forced || !buffer->unfinished_count)) {
            *link = buffer->next;
            buffer->next = ready;
            ready = buffer;
        } else {
            link = &buffer->next;
        }
    }
    CUpti_BuffersCallbackCompleteFunc give_back = complete;
    pthread_mutex_unlock(&cupti_lock);
    for (struct buffer *buffer; (buffer = ready); free(buffer)) {
        ready = buffer->next;
        give_back(NULL, 0, buffer->bytes, buffer->size, buffer->used);
    }
    pthread_mutex_unlock(&delivering);
}

/* Spoiled first, so that a late reader shows without a sanitizer too. */
static void free_name(void *name)
{
    for (volatile char *at = name; *at; at++) {
        *at = '\0';
    }
    free(name);
}

/* Buffers that were not flushed are never returned. */
void records_forget(void)
{
    for (struct buffer *buffer; (buffer = buffers); free(buffer)) {
        buffers = buffer->next;
    }
    tdestroy(names, free_name);
    names = NULL;
    request = NULL;
    own_clock = NULL;
    dropped = 0;
    memset(enabled, 0, sizeof enabled);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed)
{
    INTERFERE;
    if (!requested || !completed) {
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
    CUptiResult result = attach();
    LOCK;
    request = requested;
    complete = completed;
    return result;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
    INTERFERE;
    CUptiResult result = attach();
    LOCK;
    own_clock = result ? own_clock : clock;
    return result;
}

/* The closest of several readings, since the thread may be preempted between two. */
static uint64_t measure_clock_offset(void)
{
    uint64_t offset = 0;
    for (uint64_t i = 0, best = UINT64_MAX; i < 8; i++) {
        uint64_t before = read_clock(CLOCK_MONOTONIC);
        uint64_t wall = read_clock(CLOCK_REALTIME);
        uint64_t spent = read_clock(CLOCK_MONOTONIC) - before;
        if (spent < best) {
            best = spent;
            offset = wall - before - spent / 2;
        }
    }
    return offset;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    INTERFERE;
    CUptiResult result = size_of(kind) ? attach() : CUPTI_ERROR_INVALID_KIND;
    LOCK;
    if (!result) {
        enabled[kind] = true;
        clock_offset = measure_clock_offset();
    }
    return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    INTERFERE;
    if (!size_of(kind)) {
        return CUPTI_ERROR_INVALID_KIND;
    }
    LOCK;
    enabled[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    INTERFERE;
    records_deliver(false, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

UNWATCHED static size_t size_at(const uint8_t *record)
{
    return size_of(*(const volatile CUpti_ActivityKind *)record);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t used, CUpti_Activity **record)
{
    INTERFERE;
    uint8_t *next = *record ? (uint8_t *)*record + size_at((uint8_t *)*record) : bytes;
    if (next + sizeof(CUpti_Activity) > bytes + used) {
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    }
    if (!size_at(next)) {
        return CUPTI_ERROR_INVALID_KIND;
    }
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    INTERFERE;
    LOCK;
    *count = dropped;
    dropped = 0;
    return CUPTI_SUCCESS;
}
