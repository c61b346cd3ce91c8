/* Asks the driver where each stream stands. The polling thread only, without the board's lock. */
#pragma once

#include "measure/watch/board.h"

struct sight {
    unsigned count;
    struct standing standings[MAX_STREAMS];
    /* If this is not 0, a query about that place's stream gave this fault, and the other
     * standings mean nothing. */
    int fault;
    unsigned faulty_place;
};

/* Updates the last look's sight. Returns false if the driver must be left alone for now. */
bool look_at_streams(struct sight *sight);
