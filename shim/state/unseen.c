#include "state/unseen.h"

#include <sys/resource.h>

#include "state/event.h"

/* This is CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH. */
#define DEVICE_LAUNCH 4

static _Atomic bool has_condition; /* The program has made a handle for a conditional node. */
static _Atomic bool uses_conditional_graph;
static _Atomic bool uses_device_graph;
static _Atomic bool uses_managed_memory;

/* Returns true the first time. */
static bool note(_Atomic bool *noted, const char *feature)
{
    if (*noted || atomic_exchange(noted, true)) {
        return false;
    }
    EVENT("uses", TEXT("what", feature), NUMBER("time_ns", now()));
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
            note(&uses_conditional_graph, "conditional_graph");
        }
        if (instantiation_flags(call) & DEVICE_LAUNCH) {
            note(&uses_device_graph, "device_graph");
        }
        break;
    case ROLE_MANAGED:
    case ROLE_MIGRATE:
        if (note(&uses_managed_memory, "managed_memory")) {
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
    if (uses_managed_memory && getrusage(RUSAGE_SELF, &usage) == 0) {
        uint64_t system = (uint64_t)usage.ru_stime.tv_sec * SECOND +
                          (uint64_t)usage.ru_stime.tv_usec * (MILLISECOND / 1000);
        EVENT("faults", NUMBER("time_ns", now()), NUMBER("major", usage.ru_majflt),
              NUMBER("minor", usage.ru_minflt), NUMBER("system_ns", system));
    }
}
