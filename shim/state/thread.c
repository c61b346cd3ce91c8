#include "state/thread.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "state/measurement.h"

struct thread *_Atomic threads;
struct thread *_Atomic cushim_thread_list[1 << THREAD_LIST_BITS];
static _Thread_local struct thread *current;
static _Thread_local bool has_ended;
static pthread_key_t ending;
static bool have_key;

static void release(void *data)
{
    struct thread *thread = data;
    TELL_MEASUREMENTS(end_thread, thread);
    thread->ours = false;
    thread->calls[LAYER_DRIVER] = thread->calls[LAYER_RUNTIME] = NULL;
    thread->ticket = 0;
    thread->admitted = false;
    thread->arriving = false;
    thread->submitting = false;
    thread->stream.quota_left = thread->stream.quota = 0;
    thread->stream.known = NULL;
    thread->watched.entry = NULL;
    thread->watched.stream = NULL;
    thread->last_launch = (struct last_launch){0};
    thread->owner = 0;
    current = NULL;
    has_ended = true;
    thread->taken = false;
}

static void make_key(void)
{
    have_key = pthread_key_create(&ending, release) == 0;
}

/* Only a thread that is sure to be released: a later one may get the same thread pointer. */
static void list(struct thread *thread)
{
    uintptr_t pointer = thread_pointer();
    size_t place = index_of_address(pointer, THREAD_LIST_BITS);
    const struct thread *other = cushim_thread_list[place];
    uintptr_t its_owner = other ? other->owner : 0;
    if (!has_ended && (!its_owner || index_of_address(its_owner, THREAD_LIST_BITS) != place)) {
        thread->owner = pointer;
        cushim_thread_list[place] = thread;
    }
}

static struct thread *take(void)
{
    struct thread *thread = threads;
    while (thread && atomic_exchange(&thread->taken, true)) {
        thread = thread->next;
    }
    if (!thread) {
        thread = aligned_alloc(_Alignof(struct thread), sizeof *thread);
        if (!thread) {
            return NULL;
        }
        *thread = (struct thread){.next = threads, .taken = true};
        while (!atomic_compare_exchange_weak(&threads, &thread->next, thread)) {
        }
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (have_key && pthread_setspecific(ending, thread) == 0) {
        list(thread);
    }
    thread->id = (uint32_t)syscall(SYS_gettid);
    stack_measure(&thread->stack);
    current = thread;
    return thread;
}

struct thread *thread_unlisted(void)
{
    struct thread *thread = current;
    return thread ? thread : take();
}

void thread_run_with_room(void (*run)(void *), void *argument)
{
    struct thread *thread = thread_get();
    if (thread) {
        stack_run(&thread->stack, run, argument);
    } else {
        run(argument);
    }
}

bool thread_set_ours(bool ours)
{
    struct thread *thread = thread_get();
    bool before = thread && thread->ours;
    if (thread) {
        thread->ours = ours;
    }
    return before;
}

bool threads_are_admitted(void)
{
    const struct thread *thread = threads;
    while (thread && !thread->admitted) {
        thread = thread->next;
    }
    return thread != NULL;
}

bool threads_are_submitting(void)
{
    const struct thread *thread = threads;
    while (thread && !thread->submitting) {
        thread = thread->next;
    }
    return thread != NULL;
}

void thread_after_fork(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (thread != current) {
            thread->owner = 0;
        }
    }
    if (current) {
        current->id = (uint32_t)syscall(SYS_gettid);
    }
}
