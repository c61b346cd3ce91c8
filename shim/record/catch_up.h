/* Gets a closed window onto the disk before the program goes on, so that it is there however the
 * process dies afterwards. */
#pragma once

#include "base/sys.h"

/* For a thread of the program that has had the GPU's results, or has just closed a window. If a
 * closed window is not yet written, this waits for one round of the writer's. */
void catch_up_if_closed(void);
/* Waits until the events so far are on the disk, or until the deadline. */
void catch_up_with_events(uint64_t deadline);

/* The writer calls these around each round. `settled_edges` is window_edges, as it was when all
 * windows were last written whole. */
void catch_up_begin_round(void);
void catch_up_end_round(uint32_t settled_edges);
