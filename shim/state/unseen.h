/* Notes the features of CUDA whose work CUPTI does not show us, so that a report can say what it
 * lacks. Any thread, under any lock. */
#pragma once

#include "base/proxy.h"

/* For each driver call that succeeded, in a window or before one. */
void unseen_learn(const struct cushim_call *call);
/* Records the process's page faults so far, if it uses managed memory. The driver counts a fault
 * that fetches pages from the GPU as a major one, and that is all we can see of migration. */
void unseen_count_faults(void);

enum unseen {
    UNSEEN_CONDITIONAL_GRAPH,
    UNSEEN_DEVICE_GRAPH,
    UNSEEN_MANAGED_MEMORY,
    UNSEEN_NCCL_GRAPH,
    UNSEEN_NCCL_CALLBACK,
    UNSEEN_NCCL_PLUGIN,
    UNSEEN_KINDS,
};
/* Records that the program uses it. Returns true the first time. */
bool unseen_note(enum unseen feature);
