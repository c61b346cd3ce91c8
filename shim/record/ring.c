#include "record/ring.h"

#include "base/spin.h"
#include "dispatch/hooks.h"

#define RING_CALLS (1 << 17)
#define STEPS_KEPT 9

struct kept_call {
    const struct cushim_entry *entry;
    uint32_t thread;
    struct call_record record;
};

static _Atomic bool lock;
static struct kept_call calls[RING_CALLS]; /* untouched pages cost nothing */
static uint64_t added;
/* The first of the calls that ring_choose chose. */
static uint64_t chosen;

void ring_add(const struct cushim_call *call, int status)
{
    bool work = has_role(call->entry, ROLES_WORK);
    struct call_record record = {
        .start = call->start,
        .duration = clock_read(&call->thread->clock) - call->start,
        .entry = call->entry->id,
        .result = (uint16_t)status,
        .flags = CALL_FROM_RING | (call->captured && work ? CALL_CAPTURED : 0) |
                 (call->begins_step ? CALL_BEGINS_STEP : 0),
    };
    spin_lock(&lock);
    calls[added++ % RING_CALLS] = (struct kept_call){call->entry, call->thread->id, record};
    spin_unlock(&lock);
}

struct history ring_choose(void)
{
    spin_lock(&lock);
    uint64_t oldest = added > RING_CALLS ? added - RING_CALLS : 0;
    unsigned steps = 0;
    chosen = oldest;
    for (uint64_t at = added; at > oldest && steps < STEPS_KEPT; at--) {
        if (calls[(at - 1) % RING_CALLS].record.flags & CALL_BEGINS_STEP) {
            steps++;
            chosen = at - 1;
        }
    }
    struct history history = {.time = now(), .whole = steps || !oldest};
    for (uint64_t at = chosen; at < added; at++) {
        const struct kept_call *call = &calls[at % RING_CALLS];
        history.time = call->record.start < history.time ? call->record.start : history.time;
        history.launches += call->entry->layer == LAYER_DRIVER &&
                            has_role(call->entry, ROLES_LAUNCH) &&
                            !(call->record.flags & CALL_CAPTURED);
    }
    return history;
}

void ring_write(struct thread *thread, uint32_t window)
{
    for (uint64_t at = chosen; window && at < added; at++) {
        const struct kept_call *call = &calls[at % RING_CALLS];
        struct call_item *item = queue_reserve(&thread->queue, FOR_CALLS, sizeof *item);
        if (item) {
            *item = (struct call_item){
                .item = {item->item.user, item->item.size, call->thread},
                .entry = call->entry,
                .window = window,
                .record = call->record,
            };
            queue_commit(&thread->queue, &item->item);
        }
    }
    added = 0;
    spin_unlock(&lock);
}

void ring_clear(void)
{
    spin_lock(&lock);
    added = 0;
    spin_unlock(&lock);
}
