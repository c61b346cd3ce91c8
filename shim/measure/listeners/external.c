#include "measure/listeners/external.h"

#include "base/loader.h"
#include "dispatch/bind.h"
#include "measure/cupti/clients.h"
#include "state/event.h"
#include "state/process.h"
#include "state/thread.h"

static _Atomic bool is_on;
static void *_Atomic told_context;
static _Atomic uint32_t profiler_calls;

void external_begin(void)
{
    char path[PATH_MAX];
    if (!clients_injected() && !variable("CUDA_INJECTION64_PATH")) {
        warn("external", "no profiler runs this program, so `external` measures nothing. Put `ncu "
                         "--profile-from-start off` or `nsys profile "
                         "--capture-range=cudaProfilerApi` before `cushim wrap`.");
    } else if (clients_replays_kernels() && process_rank >= 0 &&
               loader_find_loaded("libnccl", 0, path)) {
        warn("replay",
             "ncu runs kernels alone and again, which hangs NCCL's collectives. Keep them "
             "out of the window, or out of ncu with --kernel-name 'regex:^(?!nccl)'.");
    }
}

bool external_is_on(void)
{
    return is_on;
}

static void *call_profiler(void *name)
{
    thread_set_ours(true);
    int (*function)(void) = dlsym(driver.proxy->library, name);
    driver.set_context(told_context);
    int status = function ? function() : 500; /* CUDA_ERROR_NOT_FOUND */
    if (status) {
        warn("external", "%s failed with CUDA error %d, so the profiler missed it.", (char *)name,
             status);
    }
    driver.set_context(NULL);
    wake(&profiler_calls);
    return NULL;
}

/* On a thread of its own: ncu ignores these calls inside one that it has interposed. */
void external_tell(bool on, void *context)
{
    is_on = on;
    told_context = context;
    char *name = on ? "cuProfilerStart" : "cuProfilerStop";
    uint32_t before = profiler_calls;
    if (spawn("cushim:edge", call_profiler, name) != 0 ||
        !wait_while(&profiler_calls, before, now() + OTHERS_WAIT)) {
        warn("external", "%s could not be called in time, so the profiler may have missed it.",
             name);
    }
}
