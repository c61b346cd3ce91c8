/* cushim-demangler [LIBRARY]: answers the requests of dispatch/demangle.h on its stdin, a socket.
 * A child does the work, under limits. When a name kills it, another takes its place. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/detach.h"
#include "dispatch/demangle.h"

/* Of the processor's time, in microseconds. A real name takes at most a few hundred. */
#define TIME_FOR_A_NAME 20000

typedef char *demangler(const char *name, char *buffer, size_t *size, int *status);

static int client;

static void answer(const char *text)
{
    send(client, text, strlen(text) + 1, MSG_NOSIGNAL);
}

static void limit_time(long microseconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static void serve(demangler *function)
{
    static char name[MAX_DEMANGLED_BYTES];
    for (ssize_t got; (got = recv(client, name, sizeof name - 1, 0)) > 0;) {
        name[got] = '\0';
        int status = 0;
        limit_time(TIME_FOR_A_NAME);
        char *readable = function(name, NULL, NULL, &status);
        limit_time(0);
        answer(readable && strlen(readable) < MAX_DEMANGLED_BYTES ? readable : "");
        free(readable);
    }
}

int main(int count, char **words)
{
    const char *libraries[] = {count > 1 ? words[1] : "", "libstdc++.so.6", "libc++abi.so.1"};
    client = detach();
    demangler *function = NULL;
    for (size_t i = 0; !function && i < COUNT_OF(libraries); i++) {
        void *library = *libraries[i] ? dlopen(libraries[i], RTLD_LAZY) : NULL;
        function = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGPROF, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    while (function) {
        pid_t child = fork();
        if (!child) {
            serve(function);
            _exit(0);
        }
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) != child || !status) {
            break;
        }
        answer("");
    }
    _exit(!function);
}
