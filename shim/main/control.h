/* The thread behind the triggers that come from outside: time, signals, files and `cushim start`.
 */
#pragma once

void control_start(void);
/* Safe on any thread, under any lock and in a signal handler. */
void control_wake(void);
/* In a forked child. */
void control_close(void);
