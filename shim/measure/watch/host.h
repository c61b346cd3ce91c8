/* Where the host stands, for a hang or a stall. The control thread only. */
#pragma once

#include "measure/watch/incident.h"

/* Whether the launching Python thread is only waiting for something to do, as in a server or a
 * notebook. A loop that `trains` waits for its batches in the same ways, so less counts as that. */
bool host_is_idle(bool trains);
/* Adds to the incident's text the call or the line at which the launching thread stands. */
void host_add_place(struct incident *incident);
/* Queues an event with that key and number for each Python thread, and adds its stack to `printed`
 * unless that is NULL. */
void host_record_stacks(const char *key, uint32_t number, char *printed, size_t size);
