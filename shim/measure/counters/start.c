#include "measure/counters/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/loader.h"
#include "dispatch/bind.h"
#include "measure/counters/protocol.h"
#include "measure/cupti/cupti.h"
#include "state/event.h"
#include "state/thread.h"

#define STACK_BYTES 32768
#define CANNOT_START "no counters: cannot start %s: %s. The rest is still measured."

/* Code that runs in a process which shares our memory, and our thread's variables. It makes bare
 * system calls, since a sanitizer's or a tracer's wrappers would take it for that thread. */
#define IN_CLONE __attribute__((no_sanitize_address, no_sanitize_thread, noinline))
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): clone(), under the name that nobody wraps
extern int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

struct start {
    _Alignas(16) char stacks[2][STACK_BYTES];
    char program[PATH_MAX];
    char cupti[PATH_MAX];
    char uuid[UUID_BYTES];
    char *arguments[6];
    struct descriptor socket;
    bool adopts_orphans;
    long parent;
    int error;
    char *environment[];
};

IN_CLONE static int become_sampler(void *argument)
{
    struct start *start = argument;
    if (syscall(SYS_dup3, start->socket.number, STDIN_FILENO, 0) >= 0) {
        syscall(SYS_execve, start->program, start->arguments, start->environment);
    }
    start->error = errno;
    return 127;
}

/* A child that has no exit signal is hidden from wait(), but exec would give it one. So this child
 * starts the sampler and leaves it an orphan, or stays if the program would then adopt it. */
IN_CLONE static int go_between(void *argument)
{
    struct start *start = argument;
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (syscall(SYS_getppid) != start->parent) {
        return 0;
    }
    int sampler = __clone(become_sampler, start->stacks[1] + STACK_BYTES,
                          CLONE_VM | CLONE_VFORK | SIGCHLD, start);
    start->error = sampler < 0 ? errno : start->error;
    if (!start->error) {
        syscall(SYS_close, start->socket.number);
    }
    if (sampler > 0 && (start->adopts_orphans || start->error)) {
        syscall(SYS_wait4, sampler, NULL, 0, NULL);
    }
    return 0;
}

static void discard(struct start *start)
{
    for (char **entry = start->environment; *entry; entry++) {
        free(*entry);
    }
    free(start);
}

static void *run(void *argument)
{
    struct start *start = argument;
    thread_set_ours(true);
    if (!cushim_find_cupti(driver.version, start->cupti)) {
        *start->cupti = '\0';
    }
    char *arguments[] = {start->program, "serve", start->uuid, (char *)driver.proxy->path,
                         start->cupti,   NULL};
    memcpy(start->arguments, arguments, sizeof arguments);
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    start->parent = syscall(SYS_getpid);
    start->adopts_orphans = is_subreaper || start->parent == 1;

    int child =
        descriptor_is_ours(&start->socket)
            ? __clone(go_between, start->stacks[0] + STACK_BYTES, CLONE_VM | CLONE_FILES, start)
            : -1;
    start->error = child < 0 ? errno : start->error;
    while (child > 0 && waitpid(child, NULL, (int)__WCLONE) < 0 && errno == EINTR) {
    }
    if (start->error) {
        warn("counters", CANNOT_START, start->program, strerror(start->error));
        descriptor_close(&start->socket);
    }
    discard(start);
    return NULL;
}

/* Here, since only a thread of the program can know that no setenv is under way. */
static struct start *with_environment(void)
{
    size_t count = 0;
    while (environ && environ[count]) {
        count++;
    }
    struct start *start = calloc(1, sizeof *start + (count + 1) * sizeof(char *));
    for (size_t i = 0, kept = 0; start && i < count; i++) {
        if (!starts_with(environ[i], "LD_PRELOAD=") && !starts_with(environ[i], "LD_AUDIT=")) {
            start->environment[kept] = strdup(environ[i]);
            kept += start->environment[kept] != NULL;
        }
    }
    return start;
}

struct descriptor sampler_start(const char *uuid)
{
    struct start *start = with_environment();
    int ends[2];
    if (!start || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        warn("counters", CANNOT_START, SAMPLER_PROGRAM, strerror(errno));
        if (start) {
            discard(start);
        }
        return descriptor_at(-1);
    }
    struct descriptor ours = descriptor_adopt(ends[0]);
    start->socket = descriptor_adopt(ends[1]);
    Dl_info core = {.dli_fname = ""};
    dladdr((void *)sampler_start, &core);
    append(start->program, PATH_MAX, "%.*s" SAMPLER_PROGRAM,
           (int)(file_name(core.dli_fname) - core.dli_fname), core.dli_fname);
    append(start->uuid, UUID_BYTES, "%s", uuid);
    int error = spawn("cushim:sampler", run, start);
    if (error) {
        warn("counters", CANNOT_START, start->program, strerror(error));
        descriptor_close(&start->socket);
        descriptor_close(&ours);
        discard(start);
    }
    return ours;
}
