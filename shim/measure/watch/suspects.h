/* The work at which the streams may stand. Call these under the board's lock. */
#pragma once

#include "measure/watch/board.h"
#include "record/ring.h"

struct suspect {
    struct kept_call call;
    /* Its own line if the call has a stack, or else those at which its kernel has been seen. */
    const struct frame *lines[MAX_LINES];
};

struct stream_suspects {
    int device;
    uint64_t given;
    unsigned count;
    struct suspect each[MAX_SUSPECTS]; /* in the stream's order */
};

struct suspects {
    bool complete; /* The cause can be nothing that is not listed. */
    unsigned count;
    struct stream_suspects streams[MAX_STREAMS];
};

/* After each look at a stream, while the board still has the look before. */
void suspects_note_look(unsigned place, const struct standing *standing);

/* These return NULL without memory. The caller frees the result. */
/* For a fault with which the driver has been busy since that time. */
struct suspects *suspects_of_fault(uint64_t time);
/* For a hang of these GPUs. It is `stale` if the driver no longer answers the polling thread. */
struct suspects *suspects_of_hang(uint64_t devices, bool stale);
