#include "record/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/identity.h"
#include "state/process.h"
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
/* How many bytes of the newest part are on disk. */
static uint64_t written;

static struct descriptor file = {.number = -1};
static char stem[PATH_MAX];
static char path[PATH_MAX];
static char first_path[PATH_MAX];
static _Atomic bool opened;
static bool failed;
static struct event *repeated;

static uint32_t adler32(const void *data, size_t size)
{
    const unsigned char *byte = data;
    uint64_t low = 1;
    uint64_t high = 0;
    for (size_t i = 0; i < size; i++) { /* a chunk is too short to overflow these */
        low += byte[i];
        high += low;
    }
    return (uint32_t)(high % 65521 << 16 | low % 65521);
}

static void set_sums(struct chunk_header *header, const void *payload)
{
    header->payload_sum = adler32(payload, header->size);
    header->header_sum = adler32(header, offsetof(struct chunk_header, header_sum));
}

static bool write_all(const void *bytes, size_t size)
{
    for (ssize_t done = 0; size; bytes = (const char *)bytes + done, size -= (size_t)done) {
        done = write(file.number, bytes, size);
        if (done <= 0) {
            return false;
        }
    }
    return true;
}

/* On a full disk, the space of the write that failed may still hold the reason. */
static void leave_reason(void)
{
    bool writable = descriptor_is_ours(&file) && ftruncate(file.number, (off_t)written) == 0;
    for (struct event *event = event_take(), *next; event; event = next) {
        next = event->next;
        struct chunk_header header = {.type = CHUNK_EVENT, .size = (uint32_t)event->size};
        set_sums(&header, event->pairs);
        writable = writable && written && write_all(&header, sizeof header) &&
                   write_all(event->pairs, event->size);
        free(event);
    }
}

static void fail(const char *reason)
{
    failed = true;
    warn("write",
         "cannot write the recording %s: %s. Measuring has stopped, and the program runs "
         "on. Give -o or CUSHIM_OUTPUT a folder that lasts and has room.",
         path, reason);
    leave_reason();
    descriptor_close(&file);
    window_finish("error");
}

static void write_sealed(void)
{
    size_t size = sealed_size;
    sealed_size = 0;
    if (failed || !size) {
        return;
    }
    if (!descriptor_is_ours(&file)) {
        file = descriptor_adopt(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
        warn("descriptor",
             "the program closed the recording's file descriptor; it was opened again.");
    }
    struct stat status;
    if (fstat(file.number, &status) != 0 || !status.st_nlink ||
        (uint64_t)status.st_size != written) {
        fail("it was deleted or changed while being written");
    } else if (write_all(sealed, size)) {
        written += size;
    } else {
        fail(strerror(errno));
    }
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
    set_sums(&stage->header, stage->records);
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

static bool drop_oldest_part(void);

void file_add_event(const struct event *event)
{
    size_t size = sizeof(struct chunk_header) + event->size;
    while (total_size + size > config.max_size && drop_oldest_part()) {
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

static void part_path(unsigned part, char *into)
{
    *into = '\0';
    if (part == 1) {
        append(into, PATH_MAX, "%s.cushim", stem);
    } else {
        append(into, PATH_MAX, "%s.part%u.cushim", stem, part);
    }
}

static bool create_part(void)
{
    part_path(newest_part, path);
    file = descriptor_adopt(open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
    return file.number >= 0;
}

static void begin_part(uint32_t first_whole_window)
{
    static const struct file_header header = {FORMAT_MAGIC, FORMAT_VERSION, 0};
    parts[newest_part % MAX_PARTS] = (struct part){.first_whole_window = first_whole_window};
    written = 0;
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
    if (!config_output(process_rank, path)) {
        fail(strerror(ENAMETOOLONG));
        return;
    }
    make_folders(path);
    append(stem, sizeof stem, "%s/%s-%d", path, identity_host(), getpid());
    size_t length = strlen(stem);
    /* Pids come round again, above all in containers. */
    for (unsigned attempt = 2; !create_part(); attempt++) {
        stem[length] = '\0';
        if (errno != EEXIST || !append(stem, sizeof stem, "-%u", attempt)) {
            fail(strerror(errno));
            return;
        }
    }
    memcpy(first_path, path, sizeof path);
    opened = true;
    begin_part(1);
}

/* Never the part in which the newest window began. */
static bool drop_oldest_part(void)
{
    if (oldest_part == newest_part ||
        parts[(oldest_part + 1) % MAX_PARTS].first_whole_window > window_newest()) {
        return false;
    }
    char old[PATH_MAX];
    part_path(oldest_part, old);
    unlink(old);
    total_size -= parts[oldest_part++ % MAX_PARTS].size;
    return true;
}

static bool start_next_part(void)
{
    file_flush();
    if (failed) {
        return false;
    }
    descriptor_close(&file);
    newest_part++;
    if (create_part()) {
        begin_part(window_newest() + 1);
    } else {
        fail(strerror(errno));
    }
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

enum room file_make_room(void)
{
    /* The last eighth is for the work that is under way when the window has to close. */
    uint64_t share = config.max_size / PARTS_PER_LIMIT;
    uint64_t nearly_full = config.max_size - share - ROOM_FOR_EVENTS;
    while (total_size > nearly_full && drop_oldest_part()) {
    }
    if (total_size > nearly_full && (config.always_on ? window_current : window_triggers)) {
        close_at_limit();
    }
    if (failed || total_size > config.max_size - ROOM_FOR_EVENTS) {
        return NO_ROOM;
    }
    bool full = config.always_on && parts[newest_part % MAX_PARTS].size > share;
    return full && start_next_part() ? ROOM_IN_NEW_PART : ROOM;
}

const char *file_path(void)
{
    return opened ? first_path : "";
}

void file_close(void)
{
    descriptor_close(&file);
}
