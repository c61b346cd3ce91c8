/* The thread that drains the queues and CUPTI into the file. */
#pragma once

#include <stdint.h>

/* Returns an errno. */
int writer_start(void);
/* Closes the window, and waits until everything is written. It is safe on any thread, and in a
 * signal handler. */
void writer_finish(uint64_t deadline);
