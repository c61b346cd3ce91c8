/* Where the interpreter's threads stand, seen from outside. The control thread only. */
#pragma once

#include "measure/python/walk.h"

#define MAX_PYTHON_THREADS 256

/* Its frames are linked by `caller`, and hold until the next one is read. */
struct thread_stack {
    unsigned depth;
    struct frame frames[MAX_DEPTH]; /* the innermost first */
};

/* Gives the states of the threads, with the main one's last. Returns how many there are. */
unsigned python_list_threads(uintptr_t *states);
/* The state of the thread that was last seen to launch, or else the main one's, or 0. */
uintptr_t python_launching_thread(void);
/* Of a thread that is running, it gives only the outer frames, which stood still meanwhile.
 * Returns NULL if nothing can be read. */
const struct thread_stack *python_read_thread(uintptr_t state);
