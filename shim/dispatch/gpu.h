/* What the program has on the GPU: contexts, and streams being captured. Any thread. */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

#define STREAM_LEGACY ((void *)1)
#define STREAM_PER_THREAD ((void *)2)

/* The stream that a call names. It is never NULL, whose meaning depends on the entry point. */
static inline void *gpu_stream_of(const struct cushim_call *call)
{
    void *stream = stream_in(call->config, call->stream);
    return stream ? stream : call->entry->per_thread ? STREAM_PER_THREAD : STREAM_LEGACY;
}

extern _Atomic bool gpu_has_several_contexts;
void gpu_context_made(void *context);
void gpu_context_ending(void *context);
bool gpu_has_context(void);

/* Streams being captured into a graph. While there are any, a synchronize would break them. */
extern _Atomic int gpu_captures;
/* Whether this call's stream is being captured. */
bool gpu_is_capturing(const struct cushim_call *call);

/* Waits for all contexts to finish their work, on a thread of ours so that we can give up.
 * One caller at a time, with the program held and no capture under way. */
bool gpu_wait_until_idle(uint64_t patience);
/* Whether the work that outlasted our patience is still running. */
bool gpu_is_stuck(void);

/* An error that ends all work in a context. */
struct fault {
    int status;
    bool is_hardware;
    const char *words;
};
/* NULL if the status is no such error. */
const struct fault *gpu_fault_of(int status);
/* Looks at a driver call's status for one. */
void gpu_note_status(int status);
extern _Atomic bool gpu_faulted;
