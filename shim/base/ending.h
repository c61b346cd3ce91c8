/* The ways in which a process ends without running its exit handlers, or would not end at all
 * because of our threads. */
#pragma once

/* Has `finish` run before the program's own _exit, and before it kills itself with SIGINT or
 * SIGTERM. `finish` must be safe in a signal handler. No lock of ours held. */
void ending_intercept(void (*finish)(void));

/* For the control thread. Exits if the program's threads have all ended, as the last would have. */
void ending_exit_if_alone(void);

/* Between these two, under the tracer's lock, threads that the calling thread starts are taken for
 * ours. */
#define THREAD_NAME_BYTES 16
void ending_adopt_threads(char *own_name);
void ending_stop_adopting(const char *own_name);
