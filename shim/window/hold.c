#include "window/hold.h"

#include "dispatch/gpu.h"
#include "dispatch/hooks.h"
#include "dispatch/outlook.h"
#include "dispatch/streams.h"
#include "state/event.h"
#include "state/process.h"
#include "window/window.h"

/* A window may cost a step 100 ms, and CUPTI's first attach takes up to half of that. The limits on
 * waiting share the rest. */

/* For this long, a launch may be kept from a stream that has nothing to do. */
#define STARVED_WAIT (15 * MILLISECOND)
#define STARVED_WAIT_AGAIN (4 * MILLISECOND)
#define LONG_QUEUE (100 * MILLISECOND)
/* For this long, the GPU may show no progress. It is also how long the driver gets to confirm that
 * the GPU is idle, since it may have work in streams that we have not seen. */
#define STALLED_WAIT (30 * MILLISECOND)
#define GLANCE_WAIT (300 * MICROSECOND)
/* Even a wait that seems free ends here: a kernel may be waiting for the host to write to memory.
 */
#define LONGEST_WAIT (5 * SECOND)
/* A held thread may own a lock that CUPTI needs, such as the loader's. */
#define LONGEST_HOLD (10 * SECOND)

/* After a wait that failed, the next comes this much later, and each after it four times later. */
#define FIRST_RESPITE (100 * MILLISECOND)
#define MAX_QUADRUPLINGS 4
/* After this many glances, they are spaced out. */
#define EAGER_GLANCES 16
#define GLANCE_EVERY (5 * MILLISECOND)

#define LONGEST_NAP MILLISECOND
#define SHORTEST_RECORDED_PAUSE MILLISECOND

_Atomic uint32_t hold_is_on;
static _Atomic uint32_t program_waits;
/* A wait that seemed free never ended, so none is taken to be free again. */
static _Atomic bool wary;

static _Thread_local struct {
    bool holding;
    bool idle;
    uint64_t free_time; /* The GPU had work for this long, and lost nothing. */
} own;

enum patience hold_patience(const struct tries *tries)
{
    uint64_t time = now();
    if (gpu_is_stuck() || time < tries->next_try ||
        (time < tries->next_glance && tries->program_waits == program_waits)) {
        return NOT_NOW;
    }
    return time >= tries->next_wait ? WAIT : GLANCE;
}

void hold_note_wait(void)
{
    atomic_store_explicit(&program_waits, program_waits + 1, memory_order_relaxed);
}

enum ending { DRAINED, GLANCED, STARVED, STALLED };

/* A thread of the program that is not about to launch may be about to do anything, such as to write
 * what a kernel waits for. */
static bool may_wait_freely(bool is_background)
{
    const struct thread *self = thread_get();
    return !wary && (is_background || (self && self->arriving));
}

static uint64_t starved_wait(const struct tries *tries)
{
    if (!tries->waits) {
        return STARVED_WAIT;
    }
    /* Streams of long kernels that ran in step are now out of step, by our first wait. */
    return own.free_time > LONG_QUEUE ? 2 * STARVED_WAIT : STARVED_WAIT_AGAIN;
}

static enum ending drain(const struct tries *tries, enum patience patience, bool is_background)
{
    uint64_t began = now();
    uint64_t longest = patience == GLANCE ? GLANCE_WAIT
                       : config.hold_time ? config.hold_time
                                          : LONGEST_WAIT;
    uint64_t starved = 0;
    uint64_t stalled = 0;
    for (uint64_t last = began, pause = 50 * MICROSECOND;; nap(pause)) {
        struct outlook outlook = outlook_survey();
        uint64_t time = now();
        /* Time in which we ourselves were not running says nothing about the GPU. */
        uint64_t passed = time - last < 2 * LONGEST_NAP ? time - last : 2 * LONGEST_NAP;
        bool is_free = outlook.moved || (outlook.saturated && may_wait_freely(is_background));
        own.free_time += is_free && !outlook.starved ? time - last + stalled : 0;
        if (!outlook.busy) {
            return DRAINED;
        }
        bool is_futile = outlook.starved && last == began && tries->waits && !config.hold_time;
        if (is_futile || process_dying_of || (patience == GLANCE && time - began > longest)) {
            return GLANCED;
        }
        starved += outlook.starved ? passed : 0;
        stalled = is_free ? 0 : stalled + passed;
        if (!config.hold_time && starved > starved_wait(tries)) {
            return STARVED;
        }
        if (!config.hold_time && stalled > STALLED_WAIT) {
            return STALLED;
        }
        if (time - began > longest) {
            if (!config.hold_time) {
                warn("held",
                     "the program was held for 5 s, in which the GPU did not become idle. Its "
                     "queue may be that long, or a kernel may have been waiting for the host. This "
                     "will "
                     "not be tried again. --hold-time sets another limit.");
            }
            wary = true;
            own.free_time = 0;
            return STALLED;
        }
        last = time;
        pause = patience == WAIT && pause < LONGEST_NAP / 2 ? pause + pause / 4 : pause;
    }
}

static void put_off(struct tries *tries, enum ending ending)
{
    uint64_t time = now();
    if (++tries->glances > EAGER_GLANCES) {
        tries->next_glance = time + GLANCE_EVERY;
    }
    if (ending == GLANCED) {
        return;
    }
    /* If one launch's stream was idle, the next launch's may well be busy. */
    unsigned earlier = tries->waits++;
    uint64_t respite = FIRST_RESPITE
                       << 2 * (earlier < MAX_QUADRUPLINGS ? earlier : MAX_QUADRUPLINGS);
    tries->next_wait = ending == STARVED && !earlier ? time : time + respite;
}

static void set_hold(uint32_t state, uint32_t roles)
{
    hold_is_on = state;
    hooks_need(FOR_HOLD, (struct hooks){.driver = roles});
}

enum hold hold_begin(struct tries *tries, enum patience patience)
{
    own.idle = false;
    own.free_time = 0;
    /* Whoever waits for another's hold to end would have been held by it anyway. */
    uint64_t deadline = now() + LONGEST_HOLD;
    for (uint32_t found = NOTHING_HELD;
         !atomic_compare_exchange_strong(&hold_is_on, &found, WORK_HELD); found = NOTHING_HELD) {
        if (patience != WAIT || !wait_while(&hold_is_on, found, deadline)) {
            return HOLD_BUSY;
        }
    }
    own.holding = true;
    tries->program_waits = program_waits;
    set_hold(WORK_HELD, ROLES_WORK | ROLE(CAPTURE));
    process_need_full_path(FOR_HOLD, true);
    window_revoke_leases();

    const struct thread *self = thread_get();
    enum ending ending = drain(tries, patience, self && !self->calls[LAYER_DRIVER]);
    if (ending != DRAINED) {
        put_off(tries, ending);
        return HOLD_BUSY;
    }
    set_hold(ALL_HELD, ROLES_ALL);
    bool capturing = gpu_captures > 0;
    uint64_t longest = config.hold_time ? config.hold_time : STALLED_WAIT;
    if (!streams_wait_for_poll(longest) || (!capturing && !gpu_wait_until_idle(longest))) {
        put_off(tries, STALLED);
        tries->next_try = tries->next_wait;
        return HOLD_BUSY;
    }
    tries->next_glance = tries->next_wait = tries->glances = tries->waits = 0;
    own.idle = true;
    return capturing ? HOLD_CAPTURING : HOLD_IDLE;
}

void hold_end(const char *purpose, uint64_t since)
{
    if (!own.holding) {
        return;
    }
    own.holding = false;
    process_need_full_path(FOR_HOLD, false);
    hooks_need(FOR_HOLD, (struct hooks){0});
    hold_is_on = NOTHING_HELD;
    wake_all(&hold_is_on);
    uint64_t time = now();
    if (time - since >= SHORTEST_RECORDED_PAUSE) {
        EVENT("pause", NUMBER("window", window_newest()), TEXT("for", purpose),
              NUMBER("start_ns", since), NUMBER("end_ns", time),
              NUMBER("draining_ns", own.free_time), NUMBER("idle", own.idle));
    }
}

void hold_wait(struct thread *thread, bool submits)
{
    uint64_t deadline = now() + LONGEST_HOLD + config.hold_time;
    uint32_t least = submits ? WORK_HELD : ALL_HELD;
    for (uint32_t state = hold_is_on; state >= least; state = hold_is_on) {
        thread->submitting = false;
        bool changed = wait_while(&hold_is_on, state, deadline);
        thread->submitting = submits;
        if (!changed) {
            return;
        }
    }
}
