#include "measure/watch/host.h"

#include <limits.h>
#include <string.h>

#include "measure/python/owner.h"
#include "measure/python/threads.h"
#include "state/event.h"

#define RECORDED_FRAMES_BYTES 16000
/* On stderr a thread has its innermost frames, and then only those of the user's code. */
#define PRINTED_INNER_FRAMES 2
#define PRINTED_FRAMES 6
#define PRINTED_THREADS 16

static bool has_any_of(const char *path, const char *const *parts)
{
    while (*parts && !strstr(path, *parts)) {
        parts++;
    }
    return *parts;
}

bool host_is_idle(bool trains)
{
    static const char *const prompts[] = {"/asyncio/base_events.py", "/_pyrepl/",
                                          "/prompt_toolkit/", "/pdb.py", NULL};
    static const char *const parking[] = {
        "/threading.py",  "/queue.py", "/selectors.py",     "/socket.py",
        "/connection.py", "/zmq/",     "/shm_broadcast.py", NULL};
    const struct thread_stack *stack = python_read_thread(python_launching_thread());
    if (!stack) {
        return false;
    }
    /* An event loop or a prompt that is running the user's code has that further in. */
    for (unsigned at = 0; at < stack->depth && !python_is_users(&stack->frames[at]); at++) {
        const char *path = stack->frames[at].source->path;
        if (has_any_of(path, prompts) || (!trains && has_any_of(path, parking))) {
            return true;
        }
    }
    return !stack->depth;
}

void host_add_place(struct incident *incident)
{
    const struct cushim_entry *call = NULL;
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        const struct cushim_entry *entry = thread->watched.entry;
        /* A watchdog's thread is often found in a query. */
        call = entry && entry->role != ROLE_PROGRESS ? entry : call;
    }
    const struct thread_stack *stack = python_read_thread(python_launching_thread());
    const struct frame *line = stack && stack->depth ? python_line_in(stack->frames) : NULL;
    char *text = incident->text;
    if (line || call) {
        append(text, TEXT_BYTES, "%sThe host stands ", *text ? "\n" : "");
        append(text, TEXT_BYTES, "%s", line ? "at " : "");
        if (line) {
            incident_add_line(text, TEXT_BYTES, line, false);
        }
        append(text, TEXT_BYTES, "%s%s.",
               !call  ? ""
               : line ? ", in "
                      : "in ",
               call ? call->name : "");
    }
}

static void print_stack(const struct thread_stack *stack, const char *label, char *text,
                        size_t size)
{
    append(text, size, "\n%s: ", label);
    unsigned printed = 0;
    for (unsigned at = 0; at < stack->depth && printed < PRINTED_FRAMES; at++) {
        const struct frame *frame = &stack->frames[at];
        if (at < PRINTED_INNER_FRAMES || python_is_users(frame)) {
            append(text, size, "%s", printed++ ? " < " : "");
            incident_add_line(text, size, frame, false);
            append(text, size, " %s", frame->function);
        }
    }
}

static void record_stack(struct field of, const struct thread_stack *stack, bool is_main,
                         bool launches)
{
    static char frames[RECORDED_FRAMES_BYTES];
    char line[PATH_MAX] = "";
    const struct frame *innermost = python_line_in(stack->frames);
    *frames = '\0';
    uint32_t sum = 0;
    if (python_is_users(innermost)) {
        sum = innermost->source->sum;
        incident_add_line(line, sizeof line, innermost, true);
    }
    for (const struct frame *frame = stack->frames; frame; frame = frame->caller) {
        size_t length = strlen(frames);
        if (!append(frames, sizeof frames, "%s%s:%u %s", length ? "\n" : "", frame->source->path,
                    frame->line, frame->function)) {
            frames[length] = '\0';
            break;
        }
    }
    EVENT("stack", of, NUMBER("main", is_main), NUMBER("launches", launches),
          TEXT(*line ? "line" : NULL, line), NUMBER(sum ? "source_sum" : NULL, sum),
          TEXT("frames", frames));
}

void host_record_stacks(const char *key, uint32_t number, char *printed, size_t size)
{
    uintptr_t states[MAX_PYTHON_THREADS];
    unsigned count = python_list_threads(states);
    uintptr_t launching = python_launching_thread();
    unsigned read = 0;
    for (unsigned at = count; at; at--) {
        const struct thread_stack *stack = python_read_thread(states[at - 1]);
        if (!stack || !stack->depth) {
            continue;
        }
        record_stack((struct field)NUMBER(key, number), stack, at == count,
                     states[at - 1] == launching);
        if (printed && ++read <= PRINTED_THREADS) {
            print_stack(stack, at == count ? "main thread" : "thread", printed, size);
        }
    }
    if (read > PRINTED_THREADS) {
        append(printed, size, "\nThe recording has the stacks of %u more threads.",
               read - PRINTED_THREADS);
    }
}
