/* The recording's chunks and parts, and the limit on its size. The writer's thread only. */
#pragma once

#include "base/format.h"
#include "state/event.h"

void file_open(void);

enum room { ROOM, ROOM_IN_NEW_PART, NO_ROOM };
/* Call it between records. A new part knows none of the old one's definitions. */
enum room file_make_room(bool for_watching);

/* Space for one record of at most 64 KiB, valid until the next call. */
void *file_add(enum chunk_type type, struct chunk_key key, size_t size);
void file_add_event(const struct event *event);
/* Takes over an event that is still true when the part that holds it has been deleted. */
void file_repeat_in_each_part(struct event *event);
void file_flush(void);
