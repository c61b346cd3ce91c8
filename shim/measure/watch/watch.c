#include "measure/watch/watch.h"

#include <string.h>

#include "dispatch/bind.h"
#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "dispatch/kernels.h"
#include "dispatch/streams.h"
#include "measure/python/python.h"
#include "measure/steps/steps.h"
#include "measure/watch/board.h"
#include "measure/watch/fault.h"
#include "measure/watch/judge.h"
#include "measure/watch/poll.h"
#include "measure/watch/seconds.h"
#include "state/measurement.h"

/* Beyond a kernel's first launches, a Python stack is taken for one launch in about this many. */
#define LAUNCHES_PER_STACK UINT64_C(1024)
#define GRAPH_STACK_EVERY (50 * MILLISECOND)

/* With CUDA_LAUNCH_BLOCKING, a kernel runs inside the call that launches it. */
static bool launches_block;

/* Whether all of its work has finished, or comes before that number. */
static bool is_settled(const struct stream *stream, uint64_t covered)
{
    uint64_t given = stream->given;
    return covered >= given || stream->finished >= given;
}

/* No other thread can ask about a thread's own default stream, so only a mark can tell. */
static void mark_before_waiting(const struct cushim_call *call)
{
    const struct stream *stream = call->thread->stream.known;
    if (stream && stream->owner && !is_settled(stream, stream->marks.covered) &&
        !starts_with(call->entry->name, "cuEvent")) {
        streams_mark(call->thread, 0, NULL, false);
    }
}

static void begin_work(struct cushim_call *call)
{
    struct thread *thread = call->thread;
    struct stream *stream = thread->stream.known;
    uint8_t role = call->entry->role;
    call->watched = true;
    call->is_rare = call->is_nccl = false;
    call->work_name = role == ROLE_LAUNCH
                          ? kernels_sight(call->handle, &call->is_rare, &call->is_nccl)
                          : call->entry->name;
    bool may_block = role == ROLE_COPY || (launches_block && has_role(call->entry, ROLES_LAUNCH));
    bool stands_alone = role == ROLE_COPY || role == ROLE_GRAPH_LAUNCH || call->is_nccl;
    if (stream && call->is_rare && !is_settled(stream, stream->marks.receipted)) {
        streams_mark(thread, 0, NULL, true);
    } else if (stream && stands_alone && !is_settled(stream, stream->marks.covered)) {
        streams_mark(thread, 0, NULL, false);
    }
    SET(thread->watched.running, may_block ? call->work_name : NULL);
    SET(thread->watched.stream, stream);
    if (may_block) {
        atomic_thread_fence(memory_order_seq_cst);
        poll_rouse();
    }
}

void watch_enter(struct cushim_call *call)
{
    SET(call->thread->watched.entry, call->entry);
    if (has_role(call->entry, ROLES_STREAM_WAIT)) {
        if (gpu_is_capturing(call)) {
            return;
        }
        streams_note(call);
    } else if (call->entry->role == ROLE_WAIT) {
        mark_before_waiting(call);
    }
    if (has_role(call->entry, ROLES_WORK | ROLES_STREAM_WAIT) && !call->captured) {
        begin_work(call);
    }
}

static bool wants_stack(const struct cushim_call *call)
{
    struct watched *own = &call->thread->watched;
    if (call->is_rare || config.watch == WATCH_EXACT) {
        return true;
    }
    if (call->entry->role == ROLE_GRAPH_LAUNCH) {
        bool is_due = call->start > own->next_graph_stack_at;
        own->next_graph_stack_at =
            is_due ? call->start + GRAPH_STACK_EVERY : own->next_graph_stack_at;
        return is_due;
    }
    if (own->launches_to_next_stack--) {
        return false;
    }
    /* At random, or it would fall in step with the program's loop. */
    own->launches_to_next_stack = index_of_address(call->start, 32) % (2 * LAUNCHES_PER_STACK);
    return true;
}

static void describe(const struct cushim_call *call, struct kept_call *kept)
{
    kept->name = call->work_name;
    kept->handle = call->handle;
    kept->step_after = call->step_after;
    kept->is_rare = call->is_rare;
    kept->is_nccl = call->is_nccl;
    watch_note_shape(kept, call->config, call->grid);
    if (!call->step_after && has_role(call->entry, ROLES_LAUNCH)) {
        kept->signs = (uint8_t)steps_take_signs(call->entry);
    }
    if (wants_stack(call)) {
        kept->stack = python_stack_here(call->start);
    }
}

static void count_in_stream(const struct cushim_call *call, int status, struct kept_call *kept)
{
    struct stream *stream = call->thread->stream.known;
    if (!stream) {
        streams_lost_work_at = call->start;
        return;
    }
    uint64_t number = kept->number = ++stream->given;
    kept->stream = stream->id;
    if (status) {
        return;
    }
    if (call->is_nccl) {
        call->thread->last_launch =
            (struct last_launch){.start = call->start,
                                 .stream = stream,
                                 .number = number,
                                 .is_in_window = !call->leased && call->window};
    }
    if (launches_block && has_role(call->entry, ROLES_LAUNCH)) {
        streams_note_finished(stream, number);
    } else if (poll_wants_every_mark || call->is_rare || call->is_nccl ||
               call->entry->role == ROLE_GRAPH_LAUNCH ||
               number - stream->marks.covered >= MAX_SUSPECTS) {
        bool waits = has_role(call->entry, ROLES_STREAM_WAIT);
        streams_mark(call->thread, number, waits ? board_waiting : call->work_name,
                     call->is_rare || config.watch == WATCH_EXACT);
    }
}

static void allow_hurry(struct thread *thread)
{
    thread->watched.may_hurry = !poll_wants_every_mark && !launches_block && thread->ring.words &&
                                thread->watched.launches_to_next_stack && !steps_have_signs();
}

void cushim_watch_mark(struct thread *thread)
{
    uint32_t *left = &thread->watched.launches_to_next_stack;
    *left -= *left < MAX_SUSPECTS ? *left : MAX_SUSPECTS;
    streams_mark(thread, 0, NULL, false);
    allow_hurry(thread);
}

void watch_leave(struct cushim_call *call, int status, bool for_slow_step)
{
    struct thread *thread = call->thread;
    bool is_fault = status && gpu_fault_of(status);
    bool ran = !status || (is_fault && launches_block && !fault_was_seen &&
                           has_role(call->entry, ROLES_LAUNCH));
    call->watched &= ran;
    if (call->watched) {
        struct kept_call kept;
        ring_describe(call, status, for_slow_step, &kept);
        count_in_stream(call, status, &kept);
        describe(call, &kept);
        ring_add(thread, &kept);
        poll_rouse();
    }
    SET(thread->watched.stream, NULL);
    SET(thread->watched.entry, NULL);
    SET(thread->watched.running, NULL);
    allow_hurry(thread);
    if (is_fault) {
        fault_hear(call, status);
    } else if (has_role(call->entry, ROLE(CONTEXT_END) | ROLE(CONTEXT_RELEASE))) {
        fault_note_new_start();
    }
}

static void arm(void)
{
    const char *blocking = variable("CUDA_LAUNCH_BLOCKING");
    launches_block = blocking && strcmp(blocking, "1") == 0;
    if (config.watch) {
        hooks_need(FOR_WATCH, (struct hooks){.driver = ROLES_WATCHED});
    }
}

static void begin(void)
{
    if (config.watch) {
        /* cuBLAS makes such calls all the time, and a driver that names kernels spares us them. */
        uint32_t needless = driver.function_name ? ROLE(KERNEL_BY_HANDLE) : 0;
        hooks_need(FOR_WATCH, (struct hooks){.driver = ROLES_WATCHED & ~needless});
        seconds_begin();
        poll_start();
    }
}

static void flush(bool exiting)
{
    if (exiting && board_is_up) {
        /* The driver's own exit handlers come next. */
        streams_wait_for_poll(SECOND);
        fault_tell_if_unheard(true);
        seconds_end();
    }
}

static void retire(void)
{
    if (!process_is_measured) {
        hooks_need(FOR_WATCH, (struct hooks){0});
    }
}

const struct measurement watch_measurement = {
    .records = "seconds",
    .arm = arm,
    .begin = begin,
    .tick = judge_tick,
    .encode = seconds_encode,
    .flush = flush,
    .retire = retire,
};
