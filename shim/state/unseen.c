#include "state/unseen.h"

#include <sys/resource.h>

#include "state/event.h"

/* This is CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH. */
#define DEVICE_LAUNCH 4

static _Atomic bool has_condition; /* The program has made a handle for a conditional node. */
static _Atomic bool uses[UNSEEN_KINDS];

bool unseen_note(enum unseen feature)
{
    static const char *const names[UNSEEN_KINDS] = {"conditional_graph", "device_graph",
                                                    "managed_memory",    "nccl_graph",
                                                    "nccl_callback",     "nccl_plugin"};
    if (uses[feature] || atomic_exchange(&uses[feature], true)) {
        return false;
    }
    EVENT("uses", TEXT("what", names[feature]), NUMBER("time_ns", now()));
    return true;
}

static uint64_t instantiation_flags(const struct cushim_call *call)
{
    const struct {
        void *executable, *graph;
        union {
            uint64_t flags;
            const uint64_t *parameters; /* They begin with the flags. */
        };
    } *given = call->arguments;
    if (starts_with(call->entry->name, "cuGraphInstantiateWithFlags")) {
        return given->flags;
    }
    bool in_struct = starts_with(call->entry->name, "cuGraphInstantiateWithParams");
    return in_struct && given->parameters ? *given->parameters : 0;
}

void unseen_learn(const struct cushim_call *call)
{
    switch (call->entry->role) {
    case ROLE_CONDITION:
        has_condition = true;
        break;
    case ROLE_INSTANTIATE:
        if (has_condition) {
            unseen_note(UNSEEN_CONDITIONAL_GRAPH);
        }
        if (instantiation_flags(call) & DEVICE_LAUNCH) {
            unseen_note(UNSEEN_DEVICE_GRAPH);
        }
        break;
    case ROLE_MANAGED:
    case ROLE_MIGRATE:
        if (unseen_note(UNSEEN_MANAGED_MEMORY)) {
            unseen_count_faults();
        }
        break;
    default:
        break;
    }
}

void unseen_count_faults(void)
{
    struct rusage usage;
    if (uses[UNSEEN_MANAGED_MEMORY] && getrusage(RUSAGE_SELF, &usage) == 0) {
        uint64_t system = (uint64_t)usage.ru_stime.tv_sec * SECOND +
                          (uint64_t)usage.ru_stime.tv_usec * (MILLISECOND / 1000);
        EVENT("faults", NUMBER("time_ns", now()), NUMBER("major", usage.ru_majflt),
              NUMBER("minor", usage.ru_minflt), NUMBER("system_ns", system));
    }
}
