/* Starts one of the programs beside libcushim.so, so that the measured program cannot tell: there
 * is no fork of its memory, no run of its handlers, no SIGCHLD, and no child that its wait() sees.
 */
#pragma once

#include <limits.h>

#include "base/sys.h"

#define HELPER_WORDS 4

struct helper {
    const char *program;
    /* If it cannot be started, the warning has this code, and begins with the consequence. */
    const char *code;
    const char *consequence;
    char words[HELPER_WORDS][PATH_MAX];
    /* Unless it is NULL, this is called first, on a thread of ours, to fill in more words. */
    void (*prepare)(struct helper *helper);
};

/* On a thread of the program, which it does not keep waiting. It returns a socket of whole
 * messages, whose other end is the helper's stdin. If the number is -1, it has warned. */
struct descriptor helper_start(const struct helper *helper);
