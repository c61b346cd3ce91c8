/* Finds hangs and stalls, and sums up for `status`. The control thread only, since that never calls
 * the driver, which may be what hangs. */
#pragma once

#include "measure/watch/incident.h"

void judge_tick(void);

struct summary {
    uint64_t step;       /* 0 if no loop is known */
    uint64_t step_time;  /* or 0 */
    uint64_t still;      /* for how long no GPU has finished anything */
    char busy_share[16]; /* a decimal fraction, or empty */
    char incident[TITLE_BYTES];
    char words[256]; /* all but the incident, for people */
};

/* Returns false, and an empty summary, if the process is not being watched. */
bool judge_sum_up(struct summary *summary);
