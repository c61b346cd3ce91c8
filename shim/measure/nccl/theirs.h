/* The program's own profiler plugin. NCCL loads only one, so ours stands in front of it, and they
 * share NCCL's mask of wanted events. Any thread. */
#pragma once

#include "measure/nccl/abi.h"

/* Loads the plugin that NCCL would have loaded without us. Only as NCCL loads ours. */
void theirs_load(void);
bool theirs_exists(void);
/* NULL if it lacks that version. */
const struct nccl_interface *theirs_interface(int version);

/* Sets the bits that we add to NCCL's mask. The first call must give the mask, and others may give
 * NULL. Returns false if some of them had been missing. */
bool theirs_share_mask(int *mask, int ours);
/* Whether NCCL would have sent an event of this type without us. */
bool theirs_wants(uint64_t type);
