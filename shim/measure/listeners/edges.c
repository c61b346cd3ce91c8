#include "measure/listeners/edges.h"

#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "measure/listeners/external.h"
#include "measure/listeners/plugin.h"
#include "state/event.h"
#include "state/measurement.h"
#include "state/process.h"
#include "window/hold.h"
#include "window/window.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The window that the listeners know as open, or 0. */
static _Atomic uint32_t told_open;
static _Atomic uint32_t newest_told;
static void *_Atomic told_context;
static struct tries to_tell;
/* The end of this window has been waited for once, by a call that had no work to submit. */
static _Atomic uint32_t end_waited_for;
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
    if (config.measure & MEASURE_EXTERNAL) {
        external_begin();
    }
}

static bool external_is_behind(void)
{
    return config.measure & MEASURE_EXTERNAL && external_is_on() != (told_open != 0);
}

static void tell_external(bool on, enum hold hold)
{
    if (config.measure & MEASURE_EXTERNAL && external_is_on() != on &&
        (hold == HOLD_IDLE || (process_is_ending && !on))) {
        external_tell(on, told_context);
    }
}

/* A plugin hears of an edge whether or not the GPU is idle. A profiler hears of it once it is. */
static void tell(bool opened, uint32_t window, bool may_put_off)
{
    uint64_t began = now();
    struct tries once = {0};
    enum patience patience = hold_patience(&to_tell);
    enum hold hold = hold_begin(may_put_off ? &once : &to_tell, patience == WAIT ? WAIT : GLANCE);
    if (gpu_captures <= 0 && (hold == HOLD_IDLE || !may_put_off)) {
        if (!opened && external_is_behind()) {
            warn("external",
                 "the GPU was not idle at any moment of a window, so the profiler was not "
                 "started for it. Open the window for longer, or allow a pause with --hold-time "
                 "5s.");
        }
        tell_external(opened, hold);
        if (plugin_is_loaded()) {
            plugin_tell(opened, window, told_context, hold == HOLD_IDLE);
        }
        told_open = opened ? window : 0;
        newest_told = window;
    }
    hold_end("listener", began);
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

/* A thread of the program that has no work to submit must not wait long for the GPU (hold.h). If
 * the GPU is still busy, the end is left to the next work, or to the writer. */
static void tell_of_end(void *context, bool may_put_off)
{
    if (context != told_context) {
        told_context = driver.set_context(told_context) == 0 ? told_context : context;
    }
    if (may_put_off) {
        end_waited_for = told_open;
    }
    tell(false, told_open, may_put_off);
    if (context != told_context) {
        driver.set_context(context);
    }
}

/* `window` is that of the call in progress, and `must_end` says that an end cannot be put off. */
static void catch_up(uint32_t window, bool must_end)
{
    if (window) {
        wait_for_ticket(ticket_of(window));
    }
    /* Another thread may have told of this call's own window, which may have closed since. Its end
     * comes after this call, which would otherwise wait for itself. */
    uint32_t ended = untold_end();
    ended = (window && ended >= window) || (!must_end && ended == end_waited_for) ? 0 : ended;
    if (ended) {
        wait_for_ticket(ticket_of(ended) + 1);
    }
    void *context = NULL;
    if (!(ended || window > newest_told) || gpu_captures > 0 || driver.get_context(&context) != 0 ||
        !lock_until(&lock, now() + OTHERS_WAIT)) {
        return;
    }
    bool was_ours = thread_set_ours(true);
    if (ended && ended == told_open) {
        tell_of_end(context, !must_end);
    }
    if (window > newest_told && !told_open && context) {
        told_context = context;
        tell(true, window, false);
        /* Our exit handler must run before those of whatever they have loaded. */
        process_finish_first_at_exit(EXIT_AFTER_EDGES);
    }
    thread_set_ours(was_ours);
    pthread_mutex_unlock(&lock);
}

/* Tries again to tell a profiler of an edge at which the GPU was busy. */
static void retry_external(void)
{
    enum patience patience = process_is_ending ? GLANCE : hold_patience(&to_tell);
    if (!external_is_behind() || patience == NOT_NOW || gpu_captures > 0 ||
        pthread_mutex_trylock(&lock) != 0) {
        return;
    }
    uint64_t began = now();
    bool was_ours = thread_set_ours(true);
    tell_external(told_open != 0, hold_begin(&to_tell, patience));
    hold_end("listener", began);
    thread_set_ours(was_ours);
    pthread_mutex_unlock(&lock);
}

bool edges_before(const struct cushim_call *call)
{
    bool work = has_role(call->entry, ROLES_WORK);
    bool listening = plugin_is_loaded() || (config.measure & MEASURE_EXTERNAL && process_uses_cuda);
    if (listening && !(call->window && call->window == told_open) &&
        (call->window > newest_told || untold_end())) {
        catch_up(call->window, work || call->window);
    }
    if (work && external_is_behind()) {
        retry_external();
    }
    return call->window && call->window == told_open;
}

static void tell_if_ended(bool must_end)
{
    uint32_t ended = untold_end();
    if (ended && (process_is_ending || !any_ticket_before(ticket_of(ended) + 1))) {
        catch_up(0, must_end);
    }
}

void edges_after(void)
{
    tell_if_ended(false);
}

/* The writer tells of a window's end in case the program makes no more calls. */
static bool settle(const struct round *round)
{
    if (round->closed) {
        tell_if_ended(true);
    }
    if (round->closed && external_is_behind()) {
        retry_external();
    }
    return !round->closed || !(untold_end() || external_is_behind()) || round->exiting;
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
