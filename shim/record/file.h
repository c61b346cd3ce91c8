/* The recording on disk: chunks, parts and the limit on its size. The writer's thread only, but for
 * file_path and file_close. After a failure it has warned, and takes records only to discard them.
 */
#pragma once

#include "base/format.h"
#include "state/event.h"

void file_open(void);

enum room { ROOM, ROOM_IN_NEW_PART, NO_ROOM };
/* Call it between records. A new part knows none of the old one's definitions. */
enum room file_make_room(void);

/* Space for one record of at most 64 KiB, valid until the next call. */
void *file_add(enum chunk_type type, struct chunk_key key, size_t size);
void file_add_event(const struct event *event);
/* Takes over an event that is still true when the part that holds it has been deleted. */
void file_repeat_in_each_part(struct event *event);
void file_flush(void);

/* The first part's path, or "" before there is one. */
const char *file_path(void);
/* In a forked child. */
void file_close(void);
