#include "state/helper.h"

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

#include "state/event.h"
#include "state/thread.h"

#define STACK_BYTES 32768

/* Code that runs in a process which shares our memory, and our thread's variables. It makes bare
 * system calls, since a sanitizer's or a tracer's wrappers would take it for that thread. */
#define IN_CLONE __attribute__((no_sanitize_address, no_sanitize_thread, noinline))
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): clone(), under the name that nobody wraps
extern int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

struct start {
    _Alignas(16) char stacks[2][STACK_BYTES];
    char program[PATH_MAX];
    struct helper helper;
    char *arguments[HELPER_WORDS + 2];
    struct descriptor socket;
    bool adopts_orphans;
    long parent;
    int error;
    char *environment[];
};

IN_CLONE static int become_helper(void *argument)
{
    struct start *start = argument;
    if (syscall(SYS_dup3, start->socket.number, STDIN_FILENO, 0) >= 0) {
        syscall(SYS_execve, start->program, start->arguments, start->environment);
    }
    start->error = errno;
    return 127;
}

/* A child that has no exit signal is hidden from wait(), but exec would give it one. So this child
 * starts the helper and leaves it an orphan, or stays if the program would then adopt it. */
IN_CLONE static int go_between(void *argument)
{
    struct start *start = argument;
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (syscall(SYS_getppid) != start->parent) {
        return 0;
    }
    int helper = __clone(become_helper, start->stacks[1] + STACK_BYTES,
                         CLONE_VM | CLONE_VFORK | SIGCHLD, start);
    start->error = helper < 0 ? errno : start->error;
    if (!start->error) {
        syscall(SYS_close, start->socket.number);
    }
    if (helper > 0 && (start->adopts_orphans || start->error)) {
        syscall(SYS_wait4, helper, NULL, 0, NULL);
    }
    return 0;
}

static void complain(const struct helper *helper, const char *program, int error)
{
    warn(helper->code, "%s: cannot start %s: %s. The rest is still measured.", helper->consequence,
         program, strerror(error));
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
    if (start->helper.prepare) {
        start->helper.prepare(&start->helper);
    }
    start->arguments[0] = start->program;
    for (size_t i = 0; i < HELPER_WORDS; i++) {
        start->arguments[i + 1] = start->helper.words[i];
    }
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
        complain(&start->helper, start->program, start->error);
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
            start->environment[kept] = copy_text(environ[i]);
            kept += start->environment[kept] != NULL;
        }
    }
    return start;
}

struct descriptor helper_start(const struct helper *helper)
{
    struct start *start = with_environment();
    int ends[2];
    if (!start || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        complain(helper, helper->program, errno);
        if (start) {
            discard(start);
        }
        return descriptor_at(-1);
    }
    struct descriptor ours = descriptor_adopt(ends[0]);
    start->socket = descriptor_adopt(ends[1]);
    Dl_info core = {.dli_fname = ""};
    dladdr((void *)helper_start, &core);
    append(start->program, PATH_MAX, "%.*s%s", (int)(file_name(core.dli_fname) - core.dli_fname),
           core.dli_fname, helper->program);
    start->helper = *helper;
    int error = spawn("cushim:helper", run, start);
    if (error) {
        complain(&start->helper, start->program, error);
        descriptor_close(&start->socket);
        descriptor_close(&ours);
        discard(start);
    }
    return ours;
}
