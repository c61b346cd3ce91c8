/* Reads the threads' rings, in order of time, and so follows the steps at no cost to the program.
 * Call it under the board's lock. */
#pragma once

#include "base/sys.h"

/* Returns how many launches have been made since the last call. */
uint64_t replay_rings(void);
/* The latest step, and that of the work which was given at that time. 0 if it is not known. */
uint64_t replay_step(void);
uint64_t replay_step_at(uint64_t time);
/* The median of the latest steps' times, or 0. */
uint64_t replay_usual_step(void);
