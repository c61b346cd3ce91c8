/* One stream's marks: untimed events after some of its launches, which show how far the GPU has
 * come. The caller has that stream's lock, and its context is current. */
#pragma once

#include "base/sys.h"

struct marks {
    void **events;     /* a ring, which grows while the GPU falls behind */
    unsigned capacity; /* 0, or a power of two */
    uint64_t placed;
    uint64_t passed; /* as far as we have looked */
};

/* Returns false if the driver refuses. A full ring is no failure: that mark is left out. */
bool marks_place(struct marks *marks, void *stream);
/* Returns whether the GPU has passed a mark since the last look. */
bool marks_look(struct marks *marks);
void marks_destroy(struct marks *marks);
