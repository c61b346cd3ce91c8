/* The recording's rare facts, and words for the user. Any thread, under any lock. */
#pragma once

#include "base/sys.h"

struct field {
    const char *key; /* NULL leaves the field out */
    const char *text;
    uint64_t number; /* the value if `text` is NULL */
};

struct event {
    struct event *next;
    size_t size;
    char pairs[];
};

#define TEXT(name, value) {.key = (name), .text = (value)}
#define NUMBER(name, value) {.key = (name), .number = (uint64_t)(value)}
#define FIELDS(kind, ...)                                                                          \
    (struct field[]){{.key = "event", .text = (kind)}, __VA_ARGS__},                               \
        1 + COUNT_OF(((struct field[]){__VA_ARGS__}))
/* Queues an event for the writer. */
#define EVENT(...) event_send(event_make(FIELDS(__VA_ARGS__)))

/* NULL without memory, which event_send accepts. */
struct event *event_make(const struct field *fields, size_t count);
void event_send(struct event *event);
/* All that are queued, oldest first, for the caller to free. */
struct event *event_take(void);
size_t event_backlog(void);
bool event_is(const struct event *event, const char *kind);

/* Writes to stderr and to the recording, once for each code. The code must outlive the call. */
PRINTF_LIKE(2) void warn(const char *code, const char *format, ...);
/* Notes which file stderr is, as the first proxy loads. */
void say_prepare(void);
/* Writes to stderr alone, unless descriptor 2 may have become a file of the program's own. It is
 * safe in a signal handler. */
void say(const char *line);
/* Tells `cushim wrap` how far the process has come, so that it can explain a run that leaves no
 * recording. */
void note_milestone(const char *name);
/* The milestone gathers the details of all processes, with a NUL after each. */
void note_milestone_with(const char *name, const char *detail);
