/* CUPTI's other clients: which tools they are. Any thread. */
#pragma once

#include <stdbool.h>

/* A tool that the program was started under and that owns CUPTI, or NULL. */
const char *clients_injected(void);
const char *clients_likeliest(void);
bool clients_replays_kernels(void);
