/* The process's life: loading, initialising CUDA, using it, forking and ending. Any thread.
 *
 * Nothing but variables is touched until cuInit succeeds, so a process that only loads the proxy
 * has no thread or file of ours and can fork freely. The recording begins with the first context.
 */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

extern _Atomic bool process_measuring;
extern _Atomic bool process_uses_cuda;
extern _Atomic long process_rank; /* -1 for none, and until the recording begins */

/* False with no CUSHIM_* variable set, in a rank that was not chosen, and in a forked child. */
static inline bool process_is_measured(void)
{
    return process_measuring;
}

/* Reads the variables and arms the triggers, once. */
void process_load(void);
void process_note_proxy(const struct cushim_proxy *proxy);
void process_initialised(int status);
bool process_has_initialised(void);

void process_begin_recording(void);
static inline void process_use_cuda(void)
{
    if (!process_uses_cuda) {
        process_begin_recording();
    }
}

/* Puts our exit handler before all that are registered so far, once for each occasion. */
enum exit_occasion { EXIT_AFTER_DRIVER, EXIT_AFTER_CUPTI, EXIT_AFTER_EDGES };
void process_watch_exit(enum exit_occasion occasion);
bool process_is_ending(void);
