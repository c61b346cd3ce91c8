/* Reads the threads' rings, in order of time, and so follows the steps at no cost to the program.
 * Call it under the board's lock. */
#pragma once

#include "base/sys.h"

/* Returns how many launches have been made since the last call. */
uint64_t replay_rings(void);
/* The step that was in progress at that time, or 0 if that is not known. */
uint64_t replay_step_at(uint64_t time);
/* The median of the latest steps' times, or 0. */
uint64_t replay_usual_step(void);
