/* --watch, on the program's threads: each piece of work goes into its thread's ring, and a mark
 * follows some. Nothing here waits, except for the disk after a fault.
 *
 * poll.c looks at the marks and has replay.c read the rings. Both write on the board (board.h),
 * from which judge.c finds hangs and stalls, and seconds.c makes the records. */
#pragma once

#include "base/proxy.h"
#include "record/ring.h"

#define PROGRAMMATIC_SERIALIZATION 6

/* These go around each wrapped driver call. If the first sets `watched`, the second adds the call
 * to the ring, and `start` must be set in between. */
void watch_enter(struct cushim_call *call);
void watch_leave(struct cushim_call *call, int status, bool for_slow_step);
/* For hurry.h, when a mark is due. */
CUSHIM_EXPORT void cushim_watch_mark(struct thread *thread);

/* A launch has a configuration, or the six sizes of its grid and blocks, or neither. */
static inline void watch_note_shape(struct kept_call *kept, const void *launch_config,
                                    const unsigned *sizes)
{
    /* These are CUlaunchAttribute and CUlaunchConfig. */
    struct attribute {
        int id;
        _Alignas(8) int value[16];
    };
    const struct {
        unsigned sizes[7];
        void *stream;
        const struct attribute *attributes;
        unsigned count;
    } *given = launch_config;
    for (unsigned i = 0; given && given->attributes && i < given->count; i++) {
        const struct attribute *each = &given->attributes[i];
        kept->overlaps |= each->id == PROGRAMMATIC_SERIALIZATION && *each->value;
    }
    sizes = given ? given->sizes : sizes;
    if (sizes) {
        kept->grid_x = sizes[0];
        kept->grid_y = (uint16_t)sizes[1];
        kept->grid_z = (uint16_t)sizes[2];
        kept->block_x = (uint16_t)sizes[3];
        kept->block_y = (uint16_t)sizes[4];
        kept->block_z = (uint16_t)sizes[5];
    }
}
