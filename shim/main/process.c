#include "main/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/ending.h"
#include "dispatch/bind.h"
#include "dispatch/hooks.h"
#include "main/control.h"
#include "main/signals.h"
#include "main/writer.h"
#include "measure/counters/sampler.h"
#include "measure/cupti/tracer.h"
#include "measure/listeners/edges.h"
#include "measure/nvtx/nvtx.h"
#include "measure/steps/steps.h"
#include "record/file.h"
#include "state/event.h"
#include "state/seen.h"
#include "state/thread.h"
#include "window/window.h"

_Atomic bool process_measuring;
_Atomic bool process_uses_cuda;
_Atomic long process_rank = -1;
static _Atomic bool initialised;
static _Atomic bool ending;
static _Atomic long recorded_pid;

static void after_fork(void)
{
    /* CUDA does not work in the child of a process that has initialised it. Our threads are gone
     * there, and CUPTI and the file are the parent's. */
    if (initialised) {
        process_measuring = false;
        control_close();
        file_close();
        sampler_close();
    }
    hooks_after_fork(process_measuring);
    window_after_fork();
    thread_after_fork();
    seen_after_fork();
    nvtx_after_fork();
}

static void load(void)
{
    config_read();
    if (!config.wanted) {
        return;
    }
    pthread_atfork(NULL, NULL, after_fork);
    process_measuring = true;
    if (config.valid) {
        signals_install();
        steps_prepare();
        window_arm();
    } else {
        /* Only a process that uses CUDA complains, not every one that inherits the variable. */
        hooks_need(FOR_WINDOWS, (struct hooks){.driver = ROLE(INIT)});
    }
}

void process_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

void process_note_proxy(const struct cushim_proxy *proxy)
{
    if (proxy->layer == LAYER_DRIVER) {
        mark("loaded");
    } else if (config.valid) {
        EVENT("runtime", TEXT("path", proxy->path));
    }
}

static void stop_measuring(const char *reason)
{
    if (config.valid) {
        window_finish(reason);
    }
    window_retire();
    process_measuring = false;
}

static void start_control(void)
{
    if (!config.valid) {
        warn("variable", "%s. The program runs unmeasured.", config.error);
        stop_measuring("error");
        return;
    }
    if (driver.get_version) {
        driver.get_version(&driver.version);
    }
    mark("initialised");
    control_start();
}

void process_initialised(int status)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (status) {
        mark("init-failed");
        return;
    }
    initialised = true;
    pthread_once(&once, start_control);
}

bool process_has_initialised(void)
{
    return initialised;
}

/* Safe in a signal handler and in the child of a vfork, where _exit may be called. */
static void finish(void)
{
    if (syscall(SYS_getpid) == recorded_pid) {
        int error = errno;
        ending = true;
        writer_finish(now() + tracer_exit_wait() + 5 * SECOND);
        errno = error;
    }
}

void process_watch_exit(enum exit_occasion occasion)
{
    static _Atomic unsigned registered;
    if (!(atomic_fetch_or(&registered, 1U << occasion) >> occasion & 1)) {
        atexit(finish);
    }
}

bool process_is_ending(void)
{
    return ending;
}

static bool names_an_entry_point(const struct trigger *trigger)
{
    for (const struct cushim_proxy *proxy = proxies; proxy; proxy = proxy->next) {
        for (unsigned i = 0; i < proxy->count; i++) {
            const struct cushim_entry *entry = &proxy->entries[i];
            if (entry->wrapper && entry->triggers >> (trigger - config.triggers) & 1) {
                return true;
            }
        }
    }
    return false;
}

static void warn_of_blind_spots(bool saw_init)
{
    if (driver.loaded_first || !saw_init) {
        warn("bypass",
             "the program reached %s by another way than the proxy, such as its full "
             "path, so calls may have gone round the proxy.",
             driver.proxy->path);
    }
    EACH_TRIGGER (trigger, config.of_kind[TRIGGER_CALL]) {
        /* A runtime proxy may still come; the report says if none did. */
        if (!starts_with(trigger->pattern + strspn(trigger->pattern, "_"), "cuda") &&
            !names_an_entry_point(trigger)) {
            warn(trigger->text, "'%s' names no entry point of the driver, and cannot fire.",
                 trigger->text);
        }
    }
    if (config.of_kind[TRIGGER_NVTX] && !nvtx_is_ours()) {
        warn("nvtx", "nvtx: triggers cannot fire, since NVTX_INJECTION64_PATH does not name "
                     "libcushim.so. Set it to that file before the program starts.");
    }
}

static void begin_recording(void)
{
    bool saw_init = initialised;
    process_initialised(0);
    process_rank = config_rank();
    if (process_measuring && !config_chooses_rank(process_rank)) {
        mark("other-rank");
        stop_measuring("ranks");
    }
    if (!process_measuring || !driver.proxy) {
        return;
    }
    int error = writer_start();
    if (error) {
        warn("thread", "cannot start a thread: %s. The program runs unmeasured.", strerror(error));
        stop_measuring("error");
        return;
    }
    recorded_pid = syscall(SYS_getpid);
    process_watch_exit(EXIT_AFTER_DRIVER);
    warn_of_blind_spots(saw_init);
}

void process_begin_recording(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, begin_recording);
    /* Outside the once: they call the loader, whose lock a thread that waits there may hold. */
    if (!atomic_exchange(&process_uses_cuda, true) && recorded_pid) {
        ending_watch(finish);
        edges_prepare();
    }
    window_check_time();
    control_wake();
}
