/* Keeps our own threads from keeping the process alive. */
#pragma once

/* For the control thread. Exits if the program's threads have all ended, as the last would have. */
void ending_exit_if_alone(void);

/* Between these two, under the tracer's lock, threads that the calling thread starts are taken for
 * ours. */
#define THREAD_NAME_BYTES 16
void ending_adopt_threads(char *own_name);
void ending_stop_adopting(const char *own_name);
