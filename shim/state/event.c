#include "state/event.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/format.h"
#include "config/config.h"
#include "state/thread.h"
#include "state/wake.h"

#define MAX_VALUE_BYTES 16384
#define NUMBER_BYTES 20
/* What other processes may add to a milestone between our look at its size and our write. */
#define ROOM_FOR_OTHERS 65536

static struct event *_Atomic newest;
static _Atomic size_t backlog;
static struct descriptor first_stderr = {.number = -1};

struct event *event_make(const struct field *fields, size_t count)
{
    size_t room = 8;
    for (const struct field *field = fields; field < fields + count; field++) {
        room += field->key ? strlen(field->key) + 2 : 0;
        room += field->text ? strnlen(field->text, MAX_VALUE_BYTES) : NUMBER_BYTES;
    }
    struct event *event = calloc(1, sizeof *event + room);
    if (!event) {
        return NULL;
    }
    char *at = event->pairs;
    for (const struct field *field = fields; field < fields + count; field++) {
        if (field->key) {
            at = stpcpy(at, field->key) + 1;
            at += 1 + (field->text ? sprintf(at, "%.*s", MAX_VALUE_BYTES, field->text)
                                   : sprintf(at, "%" PRIu64, field->number));
        }
    }
    event->size = padded((uint64_t)(at - event->pairs));
    return event;
}

void event_send(struct event *event)
{
    if (!event) {
        return;
    }
    backlog++;
    event->next = newest;
    while (!atomic_compare_exchange_weak(&newest, &event->next, event)) {
    }
    wake(&writer_bell);
}

struct event *event_take(void)
{
    struct event *oldest = NULL;
    for (struct event *event = atomic_exchange(&newest, NULL), *older; event; event = older) {
        older = event->next;
        event->next = oldest;
        oldest = event;
        backlog--;
    }
    return oldest;
}

size_t event_backlog(void)
{
    return backlog;
}

bool event_is(const struct event *event, const char *kind)
{
    return strcmp(event->pairs + sizeof "event", kind) == 0;
}

void say_prepare(void)
{
    if (stderr_is_inherited() && !variable("CUSHIM_STDERR_CLOSED")) {
        first_stderr = descriptor_at(STDERR_FILENO);
    }
}

/* A program that sends its output elsewhere sends both streams there, or to a terminal. */
static bool is_stderr(void)
{
    struct descriptor like_stdout = descriptor_at(STDOUT_FILENO);
    like_stdout.number = like_stdout.number < 0 ? -1 : STDERR_FILENO;
    return descriptor_is_ours(&first_stderr) || descriptor_is_ours(&like_stdout) ||
           isatty(STDERR_FILENO);
}

void say(const char *line)
{
    if (!is_stderr()) {
        return;
    }
    /* A stderr whose reader has left must not kill the program. */
    sigset_t pipe;
    sigset_t before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    if (write(STDERR_FILENO, line, strlen(line)) < 0 && !sigismember(&before, SIGPIPE)) {
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void note_milestone_with(const char *name, const char *detail)
{
    char path[PATH_MAX] = "";
    if (config.milestones && append(path, sizeof path, "%s/%s", config.milestones, name)) {
        int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (file >= 0) {
            /* Under a limit on the size of files, a write could end the program with SIGXFSZ. */
            struct rlimit limit;
            if (*detail && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                limit.rlim_cur > (rlim_t)lseek(file, 0, SEEK_END) + ROOM_FOR_OTHERS) {
                (void)!write(file, detail, strlen(detail) + 1);
            }
            close(file);
        }
    }
}

void note_milestone(const char *name)
{
    note_milestone_with(name, "");
}

static bool is_first(const char *code)
{
    static const char *_Atomic said[64];
    for (size_t i = 0; i < COUNT_OF(said); i++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&said[i], &found, code)) {
            return true;
        }
        if (strcmp(found, code) == 0) {
            break;
        }
    }
    return false;
}

struct warning {
    const char *code;
    const char *format;
    va_list arguments;
};

static void give_warning(void *argument)
{
    struct warning *warning = argument;
    char text[ERROR_BYTES];
    vsnprintf(text, sizeof text, warning->format, warning->arguments);
    EVENT("warning", TEXT("code", warning->code), TEXT("text", text));
    note_milestone("warned");

    for (char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ') {
            *at = '?';
        }
    }
    char line[sizeof text + 32];
    snprintf(line, sizeof line, "cushim[%d]: %s\n", getpid(), text);
    say(line);
}

void warn(const char *code, const char *format, ...)
{
    if (is_first(code)) {
        struct warning warning = {.code = code, .format = format};
        va_start(warning.arguments, format);
        thread_run_with_room(give_warning, &warning);
        va_end(warning.arguments);
    }
}
