/* What a hold would have to wait for, judged from all the streams. */
#pragma once

#include "base/sys.h"

struct outlook {
    bool busy;    /* Some stream has work, as far as we know. */
    bool moved;   /* The GPU has passed a mark since the last survey. */
    bool starved; /* A thread is waiting to give work to a stream that has none. */
    /* Every stream that the program alternates between has work. Whatever it launches next would
     * only queue behind that. */
    bool saturated;
};
/* Only the holder may call this, from any thread. */
struct outlook outlook_survey(void);
