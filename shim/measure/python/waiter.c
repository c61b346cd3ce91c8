#include "measure/python/waiter.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/format.h"
#include "measure/python/find.h"

#define MAX_CANDIDATES 32
/* A look costs system calls, so it serves this long, unless the waiter calls CUDA meanwhile. */
#define LOOK_LASTS (100 * MICROSECOND)

/* How likely a thread is to be the waiter. */
enum claim { GONE, WAITS_FOR_PYTHON, UNKNOWN, IN_BACKWARD };

struct sight {
    struct page_list pages;
    uint64_t cpu_time;
    uint64_t hash;
    struct frame *stack; /* NULL if it was running */
    enum claim claim;
};

struct lookout {
    uint64_t expires;
    struct frame *stack;
    const struct candidate *waiter;
    uint32_t waiter_calls;
    struct walk walk;
    struct sight sights[MAX_CANDIDATES];
    struct snapshot snapshot;
};

static struct candidate candidates[MAX_CANDIDATES];
static _Atomic unsigned turned_away;
const struct candidate *_Atomic python_latest_candidate;

struct candidate *python_candidate_join(uintptr_t thread_state)
{
    for (size_t i = 0; i < MAX_CANDIDATES; i++) {
        uintptr_t vacant = 0;
        if (atomic_compare_exchange_strong(&candidates[i].thread_state, &vacant, thread_state)) {
            /* Without a clock of its own, the thread is taken to be running: this one never stands
             * still. */
            clockid_t clock = CLOCK_MONOTONIC;
            pthread_getcpuclockid(pthread_self(), &clock);
            candidates[i].clock = clock;
            return &candidates[i];
        }
    }
    turned_away++;
    return NULL;
}

void python_candidate_leave(struct candidate *candidate)
{
    if (candidate) {
        candidate->calls++;
        candidate->thread_state = 0;
    } else {
        turned_away--;
    }
}

struct lookout *python_lookout_new(void)
{
    return calloc(1, sizeof(struct lookout));
}

static enum claim claim_of(const struct frame *stack)
{
    static const char *const parking[] = {"threading.py", "queue.py", "selectors.py"};
    const char *path = stack && stack->source ? stack->source->path : "";
    if (strstr(path, "/torch/autograd/")) {
        return IN_BACKWARD;
    }
    for (size_t i = 0; i < COUNT_OF(parking); i++) {
        if (strcmp(file_name(path), parking[i]) == 0) {
            return WAITS_FOR_PYTHON;
        }
    }
    return UNKNOWN;
}

/* Far cheaper than a walk. Some sandboxes count CPU time in whole ticks, which proves nothing. */
static bool has_slept_since(struct sight *sight, clockid_t clock)
{
    struct timespec time = {0};
    int error = errno;
    clock_gettime(clock, &time);
    errno = error;
    uint64_t before = sight->cpu_time;
    sight->cpu_time = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
    return sight->cpu_time == before && before % MILLISECOND != 0;
}

static bool walk_once(struct lookout *lookout, struct sight *sight, uintptr_t state)
{
    snapshot_take(&lookout->snapshot, &sight->pages);
    bool whole = python_walk_other(state, &lookout->snapshot, &lookout->walk);
    snapshot_list_used(&lookout->snapshot, &sight->pages);
    return whole;
}

/* Frames are believed only when two walks agree: a thread that moves does not wait, and what was
 * read of it may be torn. The first of the two may be the last look's. */
static void look_at(struct lookout *lookout, struct sight *sight, uintptr_t state,
                    struct known_stacks *known)
{
    const struct walk *walk = &lookout->walk;
    uint32_t freed = python_codes_freed;
    bool whole = walk_once(lookout, sight, state);
    if (whole && sight->stack && walk->hash == sight->hash) {
        return;
    }
    sight->hash = walk->hash;
    sight->stack = NULL;
    sight->claim = whole && !walk->depth ? GONE : UNKNOWN;
    if (whole && walk->depth && walk_once(lookout, sight, state) && walk->hash == sight->hash) {
        struct frame *stack = python_stack_of(walk, NULL, &freed, known);
        sight->claim = claim_of(stack);
        sight->stack = stack && python_push_mark(&stack, FRAME_WAITS) ? stack : NULL;
    }
}

static void look(struct lookout *lookout, struct known_stacks *known)
{
    enum claim best = GONE;
    lookout->stack = NULL;
    lookout->waiter = NULL;
    for (size_t i = 0; i < MAX_CANDIDATES && !turned_away; i++) {
        struct sight *sight = &lookout->sights[i];
        uintptr_t state = candidates[i].thread_state;
        if (!state) {
            continue;
        }
        uint32_t calls = candidates[i].calls;
        if (!has_slept_since(sight, candidates[i].clock) || !sight->stack) {
            look_at(lookout, sight, state, known);
        }
        if (sight->claim > best) {
            best = sight->claim;
            lookout->stack = sight->stack;
            lookout->waiter = &candidates[i];
            lookout->waiter_calls = calls;
        } else if (sight->claim == best && sight->stack != lookout->stack) {
            lookout->stack = NULL;
        }
    }
}

struct frame *python_waiter(struct lookout *lookout, uint64_t time, struct known_stacks *known)
{
    if (time >= lookout->expires ||
        (lookout->stack && lookout->waiter->calls != lookout->waiter_calls)) {
        look(lookout, known);
        lookout->expires = now() + LOOK_LASTS;
    }
    return lookout->stack;
}
