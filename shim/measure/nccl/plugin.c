#include "measure/nccl/plugin.h"

#include <string.h>

#include "dispatch/kernels.h"
#include "dispatch/streams.h"
#include "measure/nccl/communicators.h"
#include "measure/nccl/lull.h"
#include "measure/nccl/theirs.h"
#include "measure/nccl/track.h"
#include "state/measurement.h"
#include "state/process.h"
#include "state/unseen.h"
#include "window/window.h"

/* NCCL uses one version for all communicators. */
static _Atomic int version;

static int wanted_events(void)
{
    bool records = config.watch || (window_current && config.measure & MEASURE_GPU);
    return process_is_measured && records ? NCCL_COLLECTIVE | NCCL_TRANSFER : 0;
}

static void keep_mask(void)
{
    if (!theirs_share_mask(NULL, wanted_events())) {
        for (unsigned i = 0; i < communicator_count; i++) {
            communicators[i].is_in_order = false;
        }
    }
}

/* What a call of `init` has said, in any version. */
struct start {
    int version;
    int *mask;
    const char *name;
    uint64_t hash;
    int nodes, size, rank;
    void *log;
};

static int init_theirs(const struct start *given, void **context)
{
    const struct nccl_interface *theirs = theirs_interface(given->version);
    return !theirs              ? -1
           : given->version < 4 ? theirs->init_1(context, given->mask)
           : given->version == 4
               ? theirs->init_4(context, given->mask, given->name, given->hash, given->nodes,
                                given->size, given->rank, given->log)
               : theirs->init_5(context, given->hash, given->mask, given->name, given->nodes,
                                given->size, given->rank, given->log);
}

static int init(void **context, struct start given)
{
    version = given.version;
    void *their_context = NULL;
    bool has_theirs = init_theirs(&given, &their_context) == 0;
    theirs_share_mask(given.mask, wanted_events());
    struct communicator *communicator = communicator_add();
    *context = communicator ? communicator : their_context;
    if (communicator) {
        communicator->has_their_context = has_theirs;
        communicator->their_context = their_context;
        communicator->size = given.size;
        communicator->is_in_order = wanted_events();
        if (given.version >= 4) {
            communicator_announce(communicator, given.version, given.hash, given.rank, given.name);
        }
        communicator->is_live = true;
        track_note_activity();
    }
    return 0;
}

#define INIT_WITHOUT_FACTS(number)                                                                 \
    static int init_##number(void **context, int *mask)                                            \
    {                                                                                              \
        return init(context, (struct start){.version = (number), .mask = mask});                   \
    }
INIT_WITHOUT_FACTS(1)
INIT_WITHOUT_FACTS(2)
INIT_WITHOUT_FACTS(3)

static int init_4(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size,
                  int rank, void *log)
{
    return init(context, (struct start){4, mask, name, hash, nodes, size, rank, log});
}

static int init_5(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,
                  int rank, void *log)
{
    return init(context, (struct start){5, mask, name, hash, nodes, size, rank, log});
}

static void copy_name(char *into, const char *name)
{
    if (name) {
        memcpy(into, name, strnlen(name, NCCL_NAME_BYTES - 1));
    }
}

/* Whether the thread's last launch is the one that NCCL is telling of. */
static bool follows_launch(const struct thread *thread)
{
    const struct last_launch *launch = &thread->last_launch;
    return !config.watch ? launch->start != 0
                         : launch->stream && launch->stream == thread->stream.known;
}

static void take(struct communicator *communicator, const void *description)
{
    struct nccl_operation operation = nccl_operation_of(version, description);
    if (!communicator->is_announced) {
        /* NCCL 2.27 and later leave it out of these versions. No other rank may seem to share it.
         */
        uint64_t hash = operation.hash ? operation.hash : random_number();
        communicator_announce(communicator, version, hash, operation.rank, NULL);
    }
    struct thread *thread = thread_get();
    if (!thread || thread->last_launch.captured) {
        return;
    }
    if (!follows_launch(thread)) {
        communicator->is_in_order = false;
        if (!thread->stream.known) {
            unseen_note(UNSEEN_NCCL_CALLBACK);
        }
        return;
    }
    struct collective collective = {
        .record = {.time = thread->last_launch.start,
                   .bytes = nccl_bytes_of(&operation),
                   .peer = operation.peer,
                   .thread = thread->id,
                   .function = operation.function,
                   .flags = thread->last_launch.is_in_window ? COLLECTIVE_IN_WINDOW : 0},
        .stream = thread->last_launch.stream,
        .number = thread->last_launch.number,
    };
    communicator_count_in(communicator, &operation, &collective.record);
    copy_name(collective.datatype, operation.datatype);
    copy_name(collective.algorithm, operation.algorithm);
    copy_name(collective.protocol, operation.protocol);
    track_add(&collective);
}

static int start(void *context, void **event, void *description)
{
    struct communicator *communicator = communicator_at(context);
    uint64_t type = nccl_type_of(version, description);
    if ((type == NCCL_COLLECTIVE || type == NCCL_TRANSFER) && communicator && process_is_measured) {
        take(communicator, description);
    }
    const struct nccl_interface *theirs = theirs_interface(version);
    if (theirs && (!communicator || communicator->has_their_context) && theirs_wants(type)) {
        return theirs->start(communicator ? communicator->their_context : context, event,
                             description);
    }
    *event = NULL;
    return 0;
}

static int stop(void *event)
{
    const struct nccl_interface *theirs = theirs_interface(version);
    return theirs && event ? theirs->stop(event) : 0;
}

static int record_state(void *event, int state, void *arguments)
{
    const struct nccl_interface *theirs = theirs_interface(version);
    return theirs && event ? theirs->record_state(event, state, arguments) : 0;
}

static int finalize(void *context)
{
    const struct nccl_interface *theirs = theirs_interface(version);
    struct communicator *communicator = communicator_at(context);
    if (communicator) {
        communicator_end(communicator);
        theirs = communicator->has_their_context ? theirs : NULL;
        context = communicator->their_context;
    }
    return theirs ? theirs->finalize(context) : 0;
}

void cushim_nccl_load(void)
{
    theirs_load();
}

const struct nccl_interface *cushim_nccl_interface(int wanted)
{
    static const struct nccl_interface ours[NEWEST_NCCL_INTERFACE] = {
        {"cushim", {.init_1 = init_1}, start, stop, record_state, finalize},
        {"cushim", {.init_1 = init_2}, start, stop, record_state, finalize},
        {"cushim", {.init_1 = init_3}, start, stop, record_state, finalize},
        {"cushim", {.init_4 = init_4}, start, stop, record_state, finalize},
        {"cushim", {.init_5 = init_5}, start, stop, record_state, finalize},
    };
    const struct nccl_interface *theirs = theirs_interface(wanted);
    if (!process_is_measured || (theirs_exists() && !theirs)) {
        return theirs;
    }
    if (wanted <= NEWEST_NCCL_INTERFACE) {
        return &ours[wanted - 1];
    }
    if (theirs) {
        unseen_note(UNSEEN_NCCL_PLUGIN);
    }
    return theirs;
}

void nccl_note_launch(const struct cushim_call *call)
{
    struct last_launch *launch = &call->thread->last_launch;
    if (!communicator_count) {
        return;
    }
    if (!config.watch) {
        launch->start = call->window ? call->start : 0;
    }
    launch->captured = call->captured;
    if (call->captured && kernels_is_nccl(kernels_name(call->handle))) {
        unseen_note(UNSEEN_NCCL_GRAPH);
    }
}

static void tick(void)
{
    if (communicator_count) {
        keep_mask();
        lull_tick();
    }
}

const struct measurement nccl_measurement = {
    .records = "collectives",
    .note_window = keep_mask,
    .tick = tick,
    .note_look = track_look,
    .encode = track_encode,
    .flush = track_flush,
};
