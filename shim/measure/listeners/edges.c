#include "measure/listeners/edges.h"

#include "base/loader.h"
#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "measure/cupti/clients.h"
#include "measure/listeners/plugin.h"
#include "state/event.h"
#include "state/measurement.h"
#include "state/process.h"
#include "window/hold.h"
#include "window/window.h"

#define IDLE_WAIT (5 * SECOND)
/* ncu replays a kernel inside its launch, and nsys sets itself up inside cuProfilerStart. */
#define OTHERS_WAIT (60 * SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The window that the listeners know as open, or 0. */
static _Atomic uint32_t told_open;
static _Atomic uint32_t newest_told;
static void *_Atomic told_context;
static _Atomic uint32_t profiler_calls;
static _Atomic uint32_t newest_ticket;

static void arm(void)
{
    process_need_full_path(FOR_EXTERNAL, config.has_listener);
}

static void begin(void)
{
    plugin_load();
    if (plugin_is_loaded()) {
        hooks_need(FOR_EXTERNAL, (struct hooks){.plugin = true});
    }
    if (!(config.measure & MEASURE_EXTERNAL)) {
        return;
    }
    char path[PATH_MAX];
    if (!clients_injected() && !variable("CUDA_INJECTION64_PATH")) {
        warn("external", "no profiler runs this program, so `external` measures nothing. Put `ncu "
                         "--profile-from-start off` or `nsys profile "
                         "--capture-range=cudaProfilerApi` before `cushim wrap`.");
    } else if (clients_replays_kernels() && process_rank >= 0 &&
               loader_find_loaded("libnccl", 0, path)) {
        warn("replay",
             "ncu runs kernels alone and again, which hangs NCCL's collectives. Keep them "
             "out of the window, or out of ncu with --kernel-name 'regex:^(?!nccl)'.");
    }
}

static void *call_profiler(void *name)
{
    thread_set_ours(true);
    int (*function)(void) = dlsym(driver.proxy->library, name);
    driver.set_context(told_context);
    int status = function ? function() : 500; /* CUDA_ERROR_NOT_FOUND */
    if (status) {
        warn("external", "%s failed with CUDA error %d, so the profiler missed it.", (char *)name,
             status);
    }
    driver.set_context(NULL);
    wake(&profiler_calls);
    return NULL;
}

/* On a thread of its own: ncu ignores these calls inside one that it has interposed. */
static void tell_profiler(bool opened)
{
    char *name = opened ? "cuProfilerStart" : "cuProfilerStop";
    uint32_t before = profiler_calls;
    if (spawn("cushim:edge", call_profiler, name) != 0 ||
        !wait_while(&profiler_calls, before, now() + OTHERS_WAIT)) {
        warn("external", "%s could not be called in time, so the profiler may have missed it.",
             name);
    }
}

/* Returns false if a capture has just begun. */
static bool tell(bool opened, uint32_t window)
{
    bool plugin = plugin_is_loaded();
    enum hold hold = plugin ? hold_begin(now() + IDLE_WAIT) : HOLD_IDLE;
    if (hold != HOLD_CAPTURING) {
        if (config.measure & MEASURE_EXTERNAL) {
            tell_profiler(opened);
        }
        if (plugin) {
            plugin_tell(opened, window, told_context, hold == HOLD_IDLE);
        }
        told_open = opened ? window : 0;
        newest_told = window;
    }
    if (plugin) {
        hold_end();
    }
    return hold != HOLD_CAPTURING;
}

/* The window that has closed without their knowing, or 0. */
static uint32_t untold_end(void)
{
    uint32_t window = told_open;
    return window != window_current ? window : 0;
}

/* Tickets rise with each edge, so that no call reaches the driver on the wrong side of one. */
enum { UNDECIDED_TICKET = 1, FIRST_TICKET };

static uint32_t ticket_of(uint32_t window)
{
    return FIRST_TICKET + 2 * window - 1;
}

static bool any_ticket_before(uint32_t ticket)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        uint32_t theirs = thread->ticket;
        if (theirs && theirs < ticket) {
            return true;
        }
    }
    return false;
}

/* Not under the lock, for which one of those calls may be waiting. */
static void wait_for_ticket(uint32_t ticket)
{
    if (ticket <= newest_ticket) {
        return;
    }
    /* At exit, a thread may be in the driver for good. */
    uint64_t deadline = now() + (process_is_ending ? SECOND : OTHERS_WAIT);
    while (any_ticket_before(ticket) && ticket > newest_ticket && now() < deadline) {
        nap(50 * MICROSECOND);
    }
    for (uint32_t newest = newest_ticket;
         newest < ticket && !atomic_compare_exchange_weak(&newest_ticket, &newest, ticket);) {
    }
}

uint32_t edges_queue(struct thread *thread)
{
    thread->ticket = UNDECIDED_TICKET;
    return window_edges;
}

void edges_take_ticket(const struct cushim_call *call, uint32_t edges)
{
    call->thread->ticket =
        call->window ? ticket_of(call->window) : FIRST_TICKET + edges + edges % 2;
    wait_for_ticket(call->thread->ticket);
}

static void tell_of_end(void *context)
{
    if (context != told_context) {
        told_context = driver.set_context(told_context) == 0 ? told_context : context;
    }
    tell(false, told_open);
    if (context != told_context) {
        driver.set_context(context);
    }
}

static void catch_up(uint32_t window)
{
    if (window) {
        wait_for_ticket(ticket_of(window));
    }
    uint32_t ended = untold_end();
    if (ended) {
        wait_for_ticket(ticket_of(ended) + 1);
    }
    void *context = NULL;
    if (gpu_captures > 0 || !driver.get_context || driver.get_context(&context) != 0 ||
        !lock_until(&lock, now() + OTHERS_WAIT)) {
        return;
    }
    bool was_ours = thread_set_ours(true);
    if (ended && ended == told_open) {
        tell_of_end(context);
    }
    if (window > newest_told && !told_open && context) {
        told_context = context;
        tell(true, window);
        /* Our exit handler must run before those of whatever they have loaded. */
        process_finish_first_at_exit(EXIT_AFTER_EDGES);
    }
    thread_set_ours(was_ours);
    pthread_mutex_unlock(&lock);
}

bool edges_before(const struct cushim_call *call)
{
    if (call->window && call->window == told_open) {
        return true;
    }
    bool listening = plugin_is_loaded() || (config.measure & MEASURE_EXTERNAL && process_uses_cuda);
    if (listening && (call->window > newest_told || untold_end())) {
        catch_up(call->window);
    }
    return call->window && call->window == told_open;
}

bool edges_after(void)
{
    uint32_t ended = untold_end();
    if (ended && (process_is_ending || !any_ticket_before(ticket_of(ended) + 1))) {
        catch_up(0);
    }
    return !untold_end();
}

/* The writer tells of a window's end in case the program makes no more calls. */
static bool settle(const struct round *round)
{
    return !round->closed || edges_after() || round->exiting;
}

static void retire(void)
{
    hooks_need(FOR_EXTERNAL, (struct hooks){0});
}

const struct measurement listeners_measurement = {
    .arm = arm,
    .begin = begin,
    .settle = settle,
    .retire = retire,
};
