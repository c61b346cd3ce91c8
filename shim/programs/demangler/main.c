/* cushim-demangler [LIBRARY]: answers the requests of dispatch/demangle.h on its stdin, a socket.
 * A child does the work, under limits. When a name kills it, another takes its place. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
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
/* The search for a name's beginning takes a few milliseconds if every try fails. */
#define TIME_FOR_A_BEGINNING 100000
/* This much of a mangled name comes to more than a table shows. */
#define BEGINNING_BYTES 320
#define MAX_OPEN_LISTS 24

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

static char *whole(demangler *function, const char *name)
{
    int status = 0;
    char *readable = function(name, NULL, NULL, &status);
    if (readable && strlen(readable) >= MAX_DEMANGLED_BYTES) {
        free(readable);
        return NULL;
    }
    return readable;
}

static unsigned checksum(const char *name)
{
    uint32_t sum = 2166136261U; /* FNV-1a */
    for (; *name; name++) {
        sum = (sum ^ (unsigned char)*name) * 16777619U;
    }
    return sum >> 8;
}

/* Whether `rest` came out as the last argument or parameter, and not as a part of something. */
static bool ends_with_argument(const char *readable, const char *rest)
{
    const char *at = strstr(readable, rest);
    const char *after = at ? at + strlen(rest) : NULL;
    return at && at > readable && strchr("<( ", at[-1]) && !after[strspn(after, "> )")];
}

/* libstdc++ refuses a name of over 1,024 bytes, and any that holds a construct newer than itself.
 * A name refers only backwards, though, so its beginning is a name too once the lists that are open
 * there are closed. A made-up type stands for the rest, with a checksum to keep kernels apart. */
static char *beginning(demangler *function, const char *name)
{
    char rest[16];
    snprintf(rest, sizeof rest, "...#%06x", checksum(name));
    char cut[BEGINNING_BYTES + 2 * sizeof rest + MAX_OPEN_LISTS];
    for (int length = (int)strnlen(name, BEGINNING_BYTES + 1) - 1; length > 0; length--) {
        int end = snprintf(cut, sizeof cut, "%.*s%zu%s", length, name, strlen(rest), rest);
        for (int closed = 0; closed <= MAX_OPEN_LISTS; closed++) {
            char *readable = whole(function, cut);
            if (readable && ends_with_argument(readable, rest)) {
                return readable;
            }
            free(readable);
            cut[end++] = 'E';
            cut[end] = '\0';
        }
    }
    return NULL;
}

static void serve(demangler *function)
{
    static char name[MAX_DEMANGLED_BYTES];
    for (ssize_t got; (got = recv(client, name, sizeof name - 1, 0)) > 0;) {
        name[got] = '\0';
        limit_time(TIME_FOR_A_NAME);
        char *readable = whole(function, name);
        if (!readable) {
            limit_time(TIME_FOR_A_BEGINNING);
            readable = beginning(function, name);
        }
        limit_time(0);
        answer(readable ? readable : "");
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
