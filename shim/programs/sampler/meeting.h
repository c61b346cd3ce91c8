/* How a job gets one sampler for each GPU. Every client starts a sampler of its own, on a socket.
 * The first to claim the GPU's name serves; a later one hands its client to that one, and ends. */
#pragma once

#include "base/sys.h"

/* `terms` is all that two clients must agree on. Gives the socket on which later samplers call, or
 * -1 if `client` was handed over. */
bool meeting_join(const char *uuid, const char *terms, int client, int *listener);
/* The client that a later sampler brings, or -1. */
int meeting_accept(int listener);
