#include "record/file.h"

#include <stdlib.h>
#include <string.h>

#include "record/disk.h"
#include "record/identity.h"
#include "record/sums.h"
#include "window/window.h"

#define STAGE_BYTES ((size_t)128 << 10)
#define MAX_PARTS 32
#define PARTS_PER_LIMIT 8
#define ROOM_FOR_EVENTS 8192

/* The chunk of each type that is being filled. */
static struct stage {
    struct chunk_header header;
    char records[STAGE_BYTES];
} stages[CHUNK_TYPES];

/* Whole chunks, to be written together: a busy writer makes many small ones. */
static char sealed[2 * sizeof(struct stage)];
static size_t sealed_size;

static struct part {
    /* This includes what is staged or sealed, but not yet written. */
    uint64_t size;
    uint32_t first_whole_window;
} parts[MAX_PARTS];
static unsigned oldest_part = 1;
static unsigned newest_part = 1;
static uint64_t total_size;
static struct event *repeated;

static void write_sealed(void)
{
    disk_write(sealed, sealed_size);
    sealed_size = 0;
}

static void seal(enum chunk_type type)
{
    struct stage *stage = &stages[type];
    size_t size = sizeof stage->header + stage->header.size;
    if (!stage->header.size) {
        return;
    }
    if (sealed_size + size > sizeof sealed) {
        write_sealed();
    }
    stage->header.type = type;
    chunk_set_sums(&stage->header, stage->records);
    memcpy(sealed + sealed_size, stage, size);
    sealed_size += size;
    stage->header.size = 0;
}

static void seal_up_to(enum chunk_type last)
{
    static const enum chunk_type order[] = {CHUNK_ORDER};
    for (const enum chunk_type *type = order; *type != last; type++) {
        seal(*type);
    }
    seal(last);
}

static void count(size_t size)
{
    parts[newest_part % MAX_PARTS].size += size;
    total_size += size;
}

void *file_add(enum chunk_type type, struct chunk_key key, size_t size)
{
    struct chunk_header *header = &stages[type].header;
    if (header->size &&
        (header->size + size > STAGE_BYTES || memcmp(&header->key, &key, sizeof key) != 0)) {
        seal_up_to(type);
    }
    count(size + (header->size ? 0 : sizeof *header));
    header->key = key;
    header->size += (uint32_t)size;
    return stages[type].records + header->size - size;
}

static bool drop_oldest_part(bool for_watching);

void file_add_event(const struct event *event)
{
    size_t size = sizeof(struct chunk_header) + event->size;
    while (total_size + size > config.max_size && drop_oldest_part(config.watch)) {
    }
    if (total_size + size <= config.max_size) {
        /* After the records so far: `settled` vouches for them. */
        seal_up_to(CHUNK_SAMPLES);
        memcpy(file_add(CHUNK_EVENT, (struct chunk_key){0}, event->size), event->pairs,
               event->size);
        seal(CHUNK_EVENT);
    }
}

void file_repeat_in_each_part(struct event *event)
{
    event->next = repeated;
    repeated = event;
}

void file_flush(void)
{
    seal_up_to(CHUNK_SAMPLES);
    write_sealed();
}

static void begin_part(uint32_t first_whole_window)
{
    static const struct file_header header = {FORMAT_MAGIC, FORMAT_VERSION, 0};
    parts[newest_part % MAX_PARTS] = (struct part){.first_whole_window = first_whole_window};
    disk_begin_part(newest_part);
    memcpy(sealed, &header, sizeof header);
    sealed_size = sizeof header;
    count(sizeof header);
    struct event *event = identity_event(newest_part, first_whole_window);
    if (event) {
        file_add_event(event);
        free(event);
    }
    for (event = repeated; event; event = event->next) {
        file_add_event(event);
    }
    file_flush();
}

void file_open(void)
{
    begin_part(1);
}

/* The part in which the newest window began goes only if watching could not go on otherwise. */
static bool drop_oldest_part(bool for_watching)
{
    uint32_t newest = window_newest();
    bool has_newest_window = parts[oldest_part % MAX_PARTS].first_whole_window <= newest &&
                             parts[(oldest_part + 1) % MAX_PARTS].first_whole_window > newest;
    if (oldest_part == newest_part || (has_newest_window && (!for_watching || window_current))) {
        return false;
    }
    disk_delete_part(oldest_part);
    total_size -= parts[oldest_part++ % MAX_PARTS].size;
    return true;
}

static void close_at_limit(void)
{
    warn("max-size",
         "the recording reached its limit of %llu bytes, so the window was closed. "
         "Raise --max-size, or stop the window sooner.",
         (unsigned long long)config.max_size);
    if (config.always_on) {
        window_close("max-size");
    } else {
        window_finish("max-size");
    }
}

enum room file_make_room(bool for_watching)
{
    /* The last eighth is for the work that is under way when the window has to close. Half of it is
     * kept for watching, so that a window which fills the file is not dropped a second later. */
    uint64_t share = config.max_size / PARTS_PER_LIMIT;
    uint64_t full = config.max_size - ROOM_FOR_EVENTS;
    while (total_size > full - share && drop_oldest_part(false)) {
    }
    while (for_watching && total_size > full && drop_oldest_part(true)) {
    }
    bool has_window = config.always_on || config.watch ? window_current : window_triggers;
    if (total_size > full - share && has_window) {
        close_at_limit();
    }
    if (!disk_has_room() || total_size > full - (config.watch && !for_watching ? share / 2 : 0)) {
        return NO_ROOM;
    }
    if (!(config.always_on || config.watch) || parts[newest_part % MAX_PARTS].size <= share) {
        return ROOM;
    }
    file_flush();
    newest_part++;
    begin_part(window_newest() + 1);
    return ROOM_IN_NEW_PART;
}
