/* The sampler's clients: it does what any of them wishes, and ends when the last has gone. */
#pragma once

#include "base/sys.h"

/* Starts a thread that ends the process soon after its last client, even if CUPTI hangs. */
void server_begin(int client);
/* With a plan made. Returns true once no client is left. */
bool server_run(int listener);
/* Sends `failure` to every client. */
void server_tell_failure(void);
