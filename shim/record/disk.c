#include "record/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/identity.h"
#include "record/sums.h"
#include "state/process.h"
#include "window/window.h"

/* With more than this waiting for the disk, records are dropped and counted. */
#define MAX_BACKLOG ((size_t)24 << 20)
/* Events are never dropped. If they alone come to this much more, the disk is given up on. */
#define ROOM_FOR_EVENTS ((size_t)8 << 20)
#define IDLE_TICK (3600 * SECOND)

enum task { BEGIN_PART, WRITE, DELETE_PART };

struct request {
    struct request *next;
    enum task task;
    unsigned part;
    size_t size;
    char bytes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct request *first;
static struct request **last = &first;
static _Atomic uint32_t asked;
static _Atomic uint32_t done;
static _Atomic size_t backlog;
static _Atomic bool failed;

/* Only the disk's thread changes the rest. */
static struct descriptor file = {.number = -1};
static uint64_t written; /* to the newest part */
static char stem[PATH_MAX];
static char path[PATH_MAX];
static char first_path[PATH_MAX];
static _Atomic bool opened;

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
static void leave_reason(const char *text)
{
    struct event *event = event_make(FIELDS("warning", TEXT("code", "write"), TEXT("text", text)));
    if (event && written && descriptor_is_ours(&file) &&
        ftruncate(file.number, (off_t)written) == 0) {
        struct chunk_header header = {.type = CHUNK_EVENT, .size = (uint32_t)event->size};
        chunk_set_sums(&header, event->pairs);
        if (write_all(&header, sizeof header)) {
            write_all(event->pairs, event->size);
        }
    }
    free(event);
}

static void stop_measuring(const char *text)
{
    failed = true;
    warn("write", "%s", text);
    window_finish("error");
}

static void fail(const char *reason)
{
    char text[ERROR_BYTES] = "";
    append(text, sizeof text,
           "cannot write the recording %s: %s. Measuring has stopped, and the program runs on. "
           "Give -o or CUSHIM_OUTPUT a folder that lasts and has room.",
           path, reason);
    leave_reason(text);
    descriptor_close(&file);
    stop_measuring(text);
}

static void write_bytes(const void *bytes, size_t size)
{
    if (!descriptor_is_ours(&file)) {
        file = descriptor_adopt(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
        warn("descriptor",
             "the program closed the recording's file descriptor; it was opened again.");
    }
    struct stat status;
    if (fstat(file.number, &status) != 0 || !status.st_nlink ||
        (uint64_t)status.st_size != written) {
        fail("it was deleted or changed while being written");
    } else if (write_all(bytes, size)) {
        written += size;
    } else {
        fail(strerror(errno));
    }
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

static bool create_part(unsigned part)
{
    descriptor_close(&file);
    written = 0;
    part_path(part, path);
    file = descriptor_adopt(open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
    return file.number >= 0;
}

static void create_first_part(void)
{
    if (!config_output(process_rank, path)) {
        fail(strerror(ENAMETOOLONG));
        return;
    }
    make_folders(path);
    append(stem, sizeof stem, "%s/%s-%d", path, identity_host(), getpid());
    size_t length = strlen(stem);
    /* Pids come round again, above all in containers. */
    for (unsigned attempt = 2; !create_part(1); attempt++) {
        stem[length] = '\0';
        if (errno != EEXIST || !append(stem, sizeof stem, "-%u", attempt)) {
            fail(strerror(errno));
            return;
        }
    }
    memcpy(first_path, path, sizeof path);
    opened = true;
}

static void carry_out(const struct request *request)
{
    if (request->task == WRITE) {
        write_bytes(request->bytes, request->size);
    } else if (request->task == DELETE_PART) {
        char old[PATH_MAX];
        part_path(request->part, old);
        unlink(old);
    } else if (request->part == 1) {
        create_first_part();
    } else if (!create_part(request->part)) {
        fail(strerror(errno));
    }
}

static void *run(void *unused)
{
    for (;;) {
        if (!wait_while(&asked, done, now() + IDLE_TICK)) {
            continue;
        }
        pthread_mutex_lock(&lock);
        struct request *request = first;
        first = request->next;
        last = first ? last : &first;
        pthread_mutex_unlock(&lock);
        if (!failed) {
            carry_out(request);
        }
        backlog -= sizeof *request + request->size;
        free(request);
        wake(&done);
    }
    return unused;
}

int disk_start(void)
{
    return spawn("cushim:disk", run, NULL);
}

static void ask(enum task task, unsigned part, const void *bytes, size_t size)
{
    if (failed) {
        return;
    }
    struct request *request =
        backlog < MAX_BACKLOG + ROOM_FOR_EVENTS ? malloc(sizeof *request + size) : NULL;
    if (!request) {
        stop_measuring(
            "the disk takes nothing more of the recording, and there is no memory to keep it in. "
            "Measuring has stopped, and the program runs on. Give -o a folder on another disk.");
        return;
    }
    *request = (struct request){.task = task, .part = part, .size = size};
    memcpy(request->bytes, bytes, size);
    backlog += sizeof *request + size;
    pthread_mutex_lock(&lock);
    *last = request;
    last = &request->next;
    pthread_mutex_unlock(&lock);
    wake(&asked);
}

void disk_begin_part(unsigned part)
{
    ask(BEGIN_PART, part, "", 0);
}

void disk_write(const void *bytes, size_t size)
{
    if (size) {
        ask(WRITE, 0, bytes, size);
    }
}

void disk_delete_part(unsigned part)
{
    ask(DELETE_PART, part, "", 0);
}

bool disk_has_room(void)
{
    return !failed && !disk_is_behind();
}

bool disk_is_behind(void)
{
    return backlog >= MAX_BACKLOG;
}

bool disk_wait(uint64_t deadline)
{
    return wait_for_count(&done, asked, deadline);
}

const char *disk_path(void)
{
    return opened ? first_path : "";
}

void disk_after_fork(void)
{
    descriptor_close(&file);
}
