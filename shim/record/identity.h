/* Who is being recorded, and how. Any thread, once CUDA is initialised. */
#pragma once

#include "state/event.h"

/* The host's name, fit for a file's name. */
const char *identity_host(void);
/* A random number, unique to this recording. */
const char *identity_id(void);
/* The command line, with its secrets masked, and cut to 2 KiB. */
const char *identity_command(void);
/* The event with which each part of the recording begins, for the caller to free. */
struct event *identity_event(unsigned part, uint32_t first_whole_window);
