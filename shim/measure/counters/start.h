/* Starts the sampler so that the program cannot tell: no fork of its memory, no handler of its
 * run, no SIGCHLD, and no child that its wait() would see. */
#pragma once

#include "base/sys.h"

/* On a thread of the program, which it does not keep waiting. Gives the socket to that GPU's
 * sampler; if the number is -1, it has warned. */
struct descriptor sampler_start(const char *uuid);
