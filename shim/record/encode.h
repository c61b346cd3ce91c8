/* What measurements write their records with. The writer's thread only. */
#pragma once

#include "base/format.h"
#include "base/sys.h"
#include "base/table.h"
#include "config/measurements.h"

/* One of these comes before each record, and before what it defines. They return false if the file
 * has no room. The second then counts the record as lost. */
bool encode_make_room(void);
bool encode_prepare(enum user user);
void encode_count_loss(enum user user);

/* The id of a name, which is defined first if need be. It is 0 for NULL. */
uint32_t encode_name(const char *name);
/* As table_row, for a table of what has been defined. Its owner clears it in its `forget` hook. */
struct row *encode_row(struct table *table, const void *key, size_t size);
void encode_put(enum chunk_type type, struct chunk_key key, const void *record, size_t size);

/* Writes the queued events. */
void encode_events(void);
/* Queues an event for the records that found no room, in a queue or in the file. */
void encode_losses(bool exiting);
