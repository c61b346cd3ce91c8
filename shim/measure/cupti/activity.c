#include "measure/cupti/activity.h"

#include <string.h>
#include <sys/mman.h>

#include "measure/cupti/work.h"
#include "state/wake.h"

/* Small, because each flush makes CUPTI start and clear a new one. Many, because every kernel of a
 * queued graph holds a record until it has run. Only those in use take memory. */
#define BUFFER_BYTES ((size_t)256 << 10)
#define MAX_RECORDS (BUFFER_BYTES / 64)
#define MAX_BUFFERS 4096
#define BUFFERS_KEPT 64
#define STALE (300 * MILLISECOND)

enum state { FREE, CLAIMED, LENT, RETURNED };

static struct buffer {
    _Atomic enum state state;
    uint8_t *_Atomic bytes;
    _Atomic uint64_t lent_at;
    size_t used;
    uint64_t is_read[MAX_RECORDS / 64]; /* a bit for each record */
} buffers[MAX_BUFFERS];

static _Atomic size_t buffer_count;
static uint64_t clock_offset;
static int64_t kernels_to_come;
static uint32_t newest_expected; /* a correlation, or 0 */
static uint64_t discarded_at;
static bool drain_is_on;

void activity_lend(uint8_t **bytes, size_t *size, size_t *max_records)
{
    *bytes = NULL; /* without one, CUPTI drops records and counts them */
    *size = *max_records = 0;
    for (size_t i = 0; i < MAX_BUFFERS; i++) {
        struct buffer *buffer = &buffers[i];
        enum state expected = FREE;
        if (buffer->state != FREE ||
            !atomic_compare_exchange_strong(&buffer->state, &expected, CLAIMED)) {
            continue;
        }
        void *memory = buffer->bytes ? buffer->bytes
                                     : mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (memory == MAP_FAILED) {
            buffer->state = FREE;
            return;
        }
        for (size_t count = buffer_count;
             count <= i && !atomic_compare_exchange_weak(&buffer_count, &count, i + 1);) {
        }
        buffer->bytes = memory;
        *bytes = memory;
        *size = BUFFER_BYTES;
        buffer->lent_at = now();
        buffer->state = LENT;
        return;
    }
}

void activity_take_back(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    for (size_t i = 0; bytes && i < buffer_count; i++) {
        if (buffers[i].bytes == bytes) {
            buffers[i].used = used;
            buffers[i].state = RETURNED;
            if (used > BUFFER_BYTES / 2) {
                wake(&writer_bell);
            }
            return;
        }
    }
}

int activity_set_clock(void)
{
    return follow_clock(cupti.GetTimestamp, &clock_offset);
}

static struct work work_of(uint64_t start, uint64_t end, uint32_t device, uint32_t stream,
                           uint32_t correlation)
{
    bool finished = start && end >= start;
    return (struct work){
        .start = finished ? start + clock_offset : 0,
        .duration = finished ? end - start : 0,
        .device = (uint16_t)device,
        .stream = stream,
        .correlation = correlation,
    };
}

static bool read_kernel(const struct activity_kernel *kernel, bool only_finished)
{
    struct work work =
        work_of(kernel->start, kernel->end, kernel->device, kernel->stream, kernel->correlation);
    if (only_finished && !work.start) {
        return false;
    }
    struct shape shape = {
        .registers = kernel->registers,
        .shared_bytes = kernel->static_shared + kernel->dynamic_shared,
    };
    memcpy(shape.grid, kernel->grid, sizeof shape.grid);
    memcpy(shape.block, kernel->block, sizeof shape.block);
    work_encode_kernel((struct kernel_record){.work = work, .graph = kernel->graph}, shape,
                       kernel->name);
    bool expected = !drain_is_on || (int32_t)(kernel->correlation - newest_expected) <= 0;
    kernels_to_come -= expected && !kernel->graph;
    return true;
}

static bool read_transfer(const struct activity_transfer *transfer, bool only_finished)
{
    bool peer = transfer->kind == KIND_PEER_COPY;
    bool fill = transfer->kind == KIND_MEMSET;
    struct copy_record copy = {
        .work = work_of(transfer->start, transfer->end, transfer->device, transfer->stream,
                        peer ? transfer->peer.correlation : transfer->plain.correlation),
        .bytes = transfer->bytes,
        .graph = peer ? transfer->peer.graph : transfer->plain.graph,
        .kind = fill ? COPY_MEMSET : transfer->direction,
        .source = fill ? 0 : transfer->source,
        .destination = fill ? (uint8_t)transfer->plain.memset_memory : transfer->destination,
    };
    if (only_finished && !copy.work.start) {
        return false;
    }
    work_encode_copy(copy);
    return true;
}

/* Returns false for a record that is not ready to be read early. */
static bool read_record(const void *record, bool early)
{
    switch (*(const uint32_t *)record) {
    case KIND_KERNEL:
        return read_kernel(record, early);
    case KIND_COPY:
    case KIND_PEER_COPY:
    case KIND_MEMSET:
        return read_transfer(record, early);
    default:
        return !early;
    }
}

static void read_buffer(struct buffer *buffer, size_t used, bool early)
{
    void *record = NULL;
    int result = 0;
    for (size_t i = 0; used && !(early && i == MAX_RECORDS); i++) {
        result = cupti.ActivityGetNextRecord(buffer->bytes, used, &record);
        if (result) {
            break;
        }
        uint64_t bit = UINT64_C(1) << i % 64;
        if (i >= MAX_RECORDS) {
            read_record(record, false);
        } else if (!(buffer->is_read[i / 64] & bit) && read_record(record, early)) {
            buffer->is_read[i / 64] |= bit;
        }
    }
    if (!early && result != NO_MORE_RECORDS && result != INCOMPLETE_RECORD) {
        cupti_succeeded(result, "cuptiActivityGetNextRecord", SOME_MISSING);
    }
}

/* A buffer that CUPTI kept through its release may never come back. */
static bool is_awaited(const struct buffer *buffer, uint64_t lent_before)
{
    return buffer->state == LENT && discarded_at < buffer->lent_at && buffer->lent_at < lent_before;
}

static void recycle(struct buffer *buffer)
{
    if (buffer < buffers + BUFFERS_KEPT) {
        memset(buffer->bytes, 0, buffer->used < BUFFER_BYTES ? buffer->used : BUFFER_BYTES);
    } else {
        munmap(atomic_exchange(&buffer->bytes, NULL), BUFFER_BYTES);
    }
    memset(buffer->is_read, 0, sizeof buffer->is_read);
    buffer->state = FREE;
}

void activity_read(bool tracing)
{
    drain_is_on = !tracing;
    for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        if (buffer->state == RETURNED) {
            read_buffer(buffer, buffer->lent_at > discarded_at ? buffer->used : 0, false);
            recycle(buffer);
        } else if (is_awaited(buffer, now() - STALE)) {
            /* One long or hung kernel keeps its whole buffer with CUPTI, but each flush completes
             * the finished records in place. Read those now, in case the process is killed. */
            read_buffer(buffer, BUFFER_BYTES, true);
        }
    }
}

void activity_discard(void)
{
    discarded_at = now();
}

void activity_expect_kernel(uint32_t correlation)
{
    kernels_to_come++;
    if (!newest_expected || (int32_t)(correlation - newest_expected) > 0) {
        newest_expected = correlation;
    }
}

bool activity_is_pending(uint64_t drain_began)
{
    for (const struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        /* An ordinary flush may leave an empty buffer with CUPTI. */
        if (is_awaited(buffer, drain_began) && *(const uint32_t *)buffer->bytes) {
            return true;
        }
    }
    return kernels_to_come > 0;
}

void activity_end_drain(void)
{
    kernels_to_come = 0;
    newest_expected = 0;
}
