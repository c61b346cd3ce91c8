#include "record/encode.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "config/config.h"
#include "measure/cupti/activity.h"
#include "measure/cupti/tracer.h"
#include "measure/python/encode.h"
#include "record/file.h"
#include "state/event.h"
#include "window/window.h"

#define MAX_NAME_BYTES 32768
#define MAX_TABLE_BYTES (4 << 20) /* past it we forget, and define again what comes back */

enum loss { LOST_CALLS, LOST_RANGES, LOST_GPU, LOSSES };

static struct table names;
static struct table shapes;
static uint32_t name_count;
static uint32_t shape_count;
static bool entry_is_defined[UINT16_MAX + 1];
static uint64_t lost[LOSSES];

static bool make_room(void)
{
    enum room room = file_make_room();
    if (room == ROOM_IN_NEW_PART || names.bytes + shapes.bytes > MAX_TABLE_BYTES) {
        table_clear(&names);
        table_clear(&shapes);
        python_encode_forget();
        memset(entry_is_defined, 0, sizeof entry_is_defined);
    }
    return room != NO_ROOM;
}

/* Before each record. Returns false, and counts the loss, if the file has no room for it. */
static bool prepare(enum loss loss)
{
    bool fits = make_room();
    lost[loss] += !fits;
    return fits;
}

static uint32_t name_id(const char *name)
{
    size_t length = name ? strnlen(name, MAX_NAME_BYTES) : 0;
    struct row *row = name ? table_row(&names, name, length) : NULL;
    if (row && !row->value) {
        row->value = ++name_count;
        uint32_t head[] = {name_count, (uint32_t)length};
        char *record = file_add(CHUNK_NAMES, (struct chunk_key){0}, sizeof head + padded(length));
        memcpy(record, head, sizeof head);
        strncpy(record + sizeof head, row->key, padded(length));
    }
    return row ? (uint32_t)row->value : 0;
}

static void put(enum chunk_type type, struct chunk_key key, const void *record, size_t size)
{
    memcpy(file_add(type, key, size), record, size);
}

/* CUPTI's correlations have 32 bits, and start again at each attach. The series goes on counting.
 * The last calls of one attachment can still be queued when the next begins, with their kernels
 * already written. None is older: the queues are read again before CUPTI is next released. */
static uint32_t series_of(uint32_t attachment, uint32_t correlation)
{
    static struct {
        uint32_t attachment;
        uint64_t newest;
    } last_two[2];
    uint64_t *newest = &last_two[attachment % 2].newest;
    if (last_two[attachment % 2].attachment != attachment) {
        last_two[attachment % 2].attachment = attachment;
        uint64_t other = last_two[(attachment + 1) % 2].newest;
        *newest = (((other > *newest ? other : *newest) >> 32) + 2) << 32 | correlation;
    }
    uint64_t whole = *newest + (uint64_t)(int32_t)(correlation - (uint32_t)*newest);
    *newest = correlation && whole > *newest ? whole : *newest;
    return (uint32_t)((correlation ? whole : *newest) >> 32);
}

void encode_events(void)
{
    for (struct event *event = event_take(), *next; event; event = next) {
        next = event->next;
        file_add_event(event);
        if (event_is(event, "warning") || event_is(event, "runtime")) {
            file_repeat_in_each_part(event);
        } else {
            free(event);
        }
    }
}

static void encode_call(const struct call_item *call)
{
    static uint32_t newest_window;
    if (call->window > newest_window) {
        newest_window = call->window;
        encode_events();
    }
    const struct cushim_entry *entry = call->entry;
    struct call_record record = call->record;
    if (call->window && entry->role == ROLE_LAUNCH &&
        (record.flags & (CALL_TIMED | CALL_CAPTURED)) == CALL_TIMED && !record.result) {
        activity_expect_kernel(record.correlation);
    }
    if (!(call->window || record.correlation) || !prepare(LOST_CALLS)) {
        return;
    }
    if (!entry_is_defined[entry->id]) {
        entry_is_defined[entry->id] = true;
        struct entry_record definition = {
            .entry = entry->id,
            .kind = entry->role <= ROLE_WAIT ? entry->role : ROLE_OTHER,
            .layer = entry->layer,
            .name = name_id(entry->name),
        };
        put(CHUNK_ENTRIES, (struct chunk_key){0}, &definition, sizeof definition);
    }
    uint32_t series =
        series_of(record.correlation ? call->attachment : tracer_attachment, record.correlation);
    struct chunk_key key = {call->window, call->item.thread, series};
    if (config.measure & MEASURE_PYTHON) {
        python_encode_call(key, record, call->stack, name_id);
    } else {
        put(CHUNK_CALLS, key, &record, sizeof record);
    }
}

static void encode_range(const struct range_item *range)
{
    if (prepare(LOST_RANGES)) {
        struct range_record record = range->record;
        record.name = name_id(range->name);
        record.domain = name_id(range->domain);
        put(CHUNK_RANGES, (struct chunk_key){0}, &record, sizeof record);
    }
}

void encode_item(const struct item *item)
{
    if (item->type == ITEM_CALL) {
        encode_call((const struct call_item *)item);
    } else {
        encode_range((const struct range_item *)item);
    }
}

void encode_kernel(struct kernel_record kernel, struct shape shape, const char *name)
{
    if (!prepare(LOST_GPU)) {
        return;
    }
    shape.name = name_id(name);
    struct row *row = table_row(&shapes, &shape, sizeof shape);
    if (!row) {
        lost[LOST_GPU]++;
        return;
    }
    if (!row->value) {
        row->value = ++shape_count;
        struct shape_record definition = {shape_count, shape};
        put(CHUNK_SHAPES, (struct chunk_key){0}, &definition, sizeof definition);
    }
    kernel.shape = (uint32_t)row->value;
    struct chunk_key key = {.series = series_of(tracer_attachment, kernel.work.correlation)};
    put(CHUNK_KERNELS, key, &kernel, sizeof kernel);
}

void encode_copy(struct copy_record copy)
{
    if (prepare(LOST_GPU)) {
        struct chunk_key key = {.series = series_of(tracer_attachment, copy.work.correlation)};
        put(CHUNK_COPIES, key, &copy, sizeof copy);
    }
}

bool encode_sample(struct chunk_key key, const void *sample, size_t size)
{
    bool fits = make_room();
    if (fits) {
        put(CHUNK_SAMPLES, key, sample, size);
    }
    return fits;
}

void encode_losses(void)
{
    static const char *const what[LOSSES] = {"calls", "ranges", "gpu"};
    lost[LOST_CALLS] += queue_take_dropped(ITEM_CALL);
    lost[LOST_RANGES] += queue_take_dropped(ITEM_RANGE);
    for (size_t i = 0; i < LOSSES; i++) {
        if (lost[i]) {
            EVENT("dropped", TEXT("what", what[i]), NUMBER("count", lost[i]),
                  NUMBER("window", window_newest()));
            lost[i] = 0;
        }
    }
}
