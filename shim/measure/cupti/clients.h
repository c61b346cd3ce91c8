/* CUPTI's other clients: naming them, and noticing when one arrives. Any thread. */
#pragma once

#include <stdbool.h>

/* A tool that the program was started under and that owns CUPTI, or NULL. */
const char *clients_injected(void);
const char *clients_likeliest(void);
bool clients_replays_kernels(void);

/* From now on, whoever else asks for CUPTI calls `before` first. CUPTI serves one client
 * and has no way to queue another, so this redirects the calls with which every client begins.
 * Under the tracer's lock, with CUPTI loaded. */
void clients_intercept(void (*before)(void));
