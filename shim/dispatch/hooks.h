/* Decides which slots hold a wrapper, and which the real function. Any thread, under any lock. */
#pragma once

#include "base/proxy.h"
#include "config/measurements.h"

#define ROLE(name) (UINT32_C(1) << ROLE_##name)
#define ROLES_LAUNCH (ROLE(LAUNCH) | ROLE(GRAPH_LAUNCH))
#define ROLES_WORK (ROLES_LAUNCH | ROLE(COPY) | ROLE(MEMSET))
/* These put something into a stream that takes none of the GPU's time, but can hold it up. */
#define ROLES_STREAM_WAIT (ROLE(ENQUEUE) | ROLE(FOLLOW))
/* What `--measure gpu` records: all that can take long or hold a stream up. Unseen, such a call
 * would pass for the program's own slowness. */
#define ROLES_RECORDED                                                                             \
    (ROLES_WORK | ROLE(WAIT) | ROLE(ALLOCATE) | ROLE(MANAGED) | ROLE(MIGRATE) | ROLE(ENQUEUE) |    \
     ROLE(LOAD) | ROLE(UNLOAD) | ROLE(KERNEL_BY_NAME) | ROLE(INSTANTIATE))
#define ROLES_GPU_STATE                                                                            \
    (ROLE(CONTEXT) | ROLE(CONTEXT_END) | ROLE(CAPTURE) | ROLE(CAPTURE_END) | ROLE(INSTANTIATE) |   \
     ROLE(CONTEXT_RELEASE) | ROLE(STREAM_END) | ROLE(EXPORT_TABLE))
/* What watching wraps: all that gives a stream something, changes what a handle means, or is likely
 * to be the first call to return a fault. */
#define ROLES_WATCHED                                                                              \
    (ROLES_RECORDED | ROLES_GPU_STATE | ROLES_STREAM_WAIT | ROLE(PROGRESS) | ROLE(KERNEL_BY_HANDLE))
#define ROLES_ALL UINT32_MAX

static inline bool has_role(const struct cushim_entry *entry, uint32_t roles)
{
    return roles >> entry->role & 1;
}

/* The bound proxies, linked by `next`. The list only grows, at its head. */
extern struct cushim_proxy *_Atomic proxies;

struct hooks {
    uint32_t driver;  /* a set of roles */
    uint32_t runtime; /* a set of roles */
    /* The entry points that this set of call: triggers names are needed too. */
    uint32_t triggers;
    /* So are those that the plugin hooks. */
    bool plugin;
};

/* Replaces what this user needs. An entry point is wrapped while any user needs it. */
void hooks_need(enum user user, struct hooks needed);
/* Publishes a proxy whose real functions are known. */
void hooks_add(struct cushim_proxy *proxy);
/* In a forked child, where the lock's owner may be gone. */
void hooks_after_fork(bool keep);
