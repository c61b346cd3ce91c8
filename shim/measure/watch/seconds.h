/* Turns the board's tally into a record, once a second. */
#pragma once

#include "state/queue.h"

/* Before the polling thread starts. */
void seconds_begin(void);
/* On the control thread, without the board's lock. */
void seconds_close_if_due(void);
/* The writer calls these two, the first as the process ends. */
void seconds_end(void);
void seconds_encode(const struct item *item);

/* The busy share of the last few seconds. It is negative if they cannot tell, and then `is_brief`
 * says whether that is because their kernels were too short. Under the board's lock. */
double seconds_busy_share(bool *is_brief);
