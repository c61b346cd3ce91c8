/* The thread behind the triggers that come from outside: time, signals, files and `cushim start`.
 */
#pragma once

void control_start(void);
/* In a forked child. */
void control_close(void);
