#include "measure/python/threads.h"

#include "measure/python/find.h"
#include "measure/python/waiter.h"

#define TRIES 8
/* The list changes as we read it, so it may seem to have no end. */
#define MAX_LINKS 65536

unsigned python_list_threads(uintptr_t *states)
{
    bool can_list = python_was_found() && python.main_interpreter && python.newest_thread;
    void *interpreter = can_list && !python.is_finalizing() ? python.main_interpreter() : NULL;
    uintptr_t state = interpreter ? (uintptr_t)python.newest_thread(interpreter) : 0;
    unsigned count = 0;
    for (unsigned links = 0; state && links < MAX_LINKS; links++) {
        count -= count == MAX_PYTHON_THREADS;
        states[count++] = state;
        if (!python_peek(state + THREAD_NEXT, &state, sizeof state)) {
            break;
        }
    }
    return count;
}

uintptr_t python_launching_thread(void)
{
    const struct candidate *latest = python_latest_candidate;
    uintptr_t state = latest ? latest->thread_state : 0;
    uintptr_t states[MAX_PYTHON_THREADS];
    unsigned count = state ? 0 : python_list_threads(states);
    return count ? states[count - 1] : state;
}

static bool walk_once(uintptr_t state, struct walk *walk)
{
    static struct snapshot snapshot;
    static struct page_list pages;
    snapshot_take(&snapshot, &pages);
    bool whole = python_walk_other(state, &snapshot, walk);
    snapshot_list_used(&snapshot, &pages);
    return whole;
}

/* How many frames, from the outermost on, both walks have. The last may have moved on a little. */
static unsigned shared_depth(const struct walk *one, const struct walk *other)
{
    unsigned shared = 0;
    while (shared < one->depth && shared < other->depth) {
        struct position first = one->positions[one->depth - 1 - shared];
        struct position second = other->positions[other->depth - 1 - shared];
        shared += first.code == second.code;
        if (first.code != second.code || first.instruction != second.instruction) {
            break;
        }
    }
    return shared;
}

const struct thread_stack *python_read_thread(uintptr_t state)
{
    static struct walk walks[2];
    static struct thread_stack stack;
    for (unsigned tries = 0; state && tries < TRIES && !python.is_finalizing(); tries++) {
        uint32_t freed = python_codes_freed;
        if (!walk_once(state, &walks[0]) || !walk_once(state, &walks[1])) {
            continue;
        }
        unsigned shared = shared_depth(&walks[0], &walks[1]);
        bool whole = shared || !(walks[0].depth + walks[1].depth);
        stack.depth = 0;
        /* Each frame is stored alone. Whole stacks, taken at any moment, would fill the store. */
        for (unsigned at = walks[1].depth - shared; whole && at < walks[1].depth; at++) {
            struct frame *alone = NULL;
            whole = python_push(&alone, walks[1].positions[at], &freed);
            if (alone) {
                stack.frames[stack.depth++] = (struct frame){
                    .source = alone->source, .function = alone->function, .line = alone->line};
            }
        }
        for (unsigned at = 1; at < stack.depth; at++) {
            stack.frames[at - 1].caller = &stack.frames[at];
        }
        if (whole) {
            return &stack;
        }
    }
    return NULL;
}
