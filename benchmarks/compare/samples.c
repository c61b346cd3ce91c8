/* Samples where one thread is, by the wall clock. It needs no perf_event_open, which
 * containers and virtual machines often refuse. worker.py loads it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <time.h>
#include <ucontext.h>

#define PERIOD_NS 197000 /* no multiple of the kernel's tick */

static timer_t timer;
static uintptr_t *addresses;
static _Atomic long room, taken;

static void take(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    const mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
    if (taken < room) {
#ifdef __x86_64__
        addresses[taken] = (uintptr_t)registers->gregs[REG_RIP];
#else
        addresses[taken] = registers->pc;
#endif
        taken++;
    }
}

/* Returns 0, or -1. */
int samples_start(int thread, uintptr_t *into, long size)
{
    struct sigaction action = {.sa_sigaction = take, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = thread;
    struct itimerspec period = {{0, PERIOD_NS}, {0, PERIOD_NS}};
    addresses = into;
    room = size;
    taken = 0;
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer)) {
        return -1;
    }
    return timer_settime(timer, 0, &period, NULL);
}

/* Returns how many it took. */
long samples_stop(void)
{
    timer_delete(timer);
    room = 0; /* a signal may still be on its way */
    return taken;
}
