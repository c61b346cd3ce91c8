/* NVTX ranges. Each library that uses NVTX calls InitializeInjectionNvtx2 in the library that
 * NVTX_INJECTION64_PATH names, which is this one, and then calls us directly. Any thread. */
#pragma once

#include "state/thread.h"

bool nvtx_is_ours(void);
/* On a thread that is ending. */
void nvtx_forget_ranges(struct thread *thread);
void nvtx_after_fork(void);
