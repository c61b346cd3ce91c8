/* Takes collectives to the file. While watching, they first wait for the polling thread to see
 * them begin and end. */
#pragma once

#include "state/thread.h"

#define NCCL_NAME_BYTES 16
#define FINISHED_KEPT 16

struct collective {
    struct collective_record record;
    char datatype[NCCL_NAME_BYTES];
    char algorithm[NCCL_NAME_BYTES];
    char protocol[NCCL_NAME_BYTES];
    /* These are of its launch, while watching. */
    const struct stream *stream;
    uint64_t number;
};

/* On the launching thread. It never waits. */
void track_add(const struct collective *collective);
/* Any thread. */
void track_note_activity(void);
/* The polling thread. */
void track_look(void);
/* The writer. */
void track_encode(const struct item *item);
void track_flush(bool exiting);

/* The control thread calls the rest. This gives the launch of the oldest unfinished collective, or
 * if there is none, when the last one ended. */
uint64_t track_still_since(void);
/* Visits up to `most` unfinished ones, the oldest first, and then the last that have finished. */
void track_visit(unsigned most, void (*visit)(const struct collective *collective));
