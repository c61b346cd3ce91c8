/* How the lower layers reach the measurements, without knowing any of them.
 *
 * Each folder under measure/ defines a `const struct measurement FOLDER_measurement`. Any hook may
 * be NULL. Hooks are called whether or not `--measure` chose the measurement. The path of a launch
 * does not come here: main/call.c makes direct calls. */
#pragma once

#include "base/sys.h"
#include "config/measurements.h"

struct item;
struct thread;

/* One of the writer's rounds. */
struct round {
    uint32_t edges; /* This is window_edges, as the round began. */
    bool closed;    /* No window is open, and none has work left to submit. */
    bool exiting;
    bool settled; /* It is closed, and the measurements so far have nothing more to come. */
};

struct measurement {
    /* The roles of the calls that are recorded if it is chosen, for the driver and the runtime. */
    uint32_t roles[2];
    /* What a `dropped` event calls its records. */
    const char *records;

    /* As the first proxy loads, before the triggers are armed. */
    void (*arm)(void);
    /* As the recording begins, on a thread of the program. It may call the loader. */
    void (*begin)(void);
    /* On the thread that has just made or retained a context. */
    void (*note_context)(void *context);
    /* As a window opens or closes, on any thread, and under the windows' lock. */
    void (*note_window)(void);
    /* On watching's polling thread, after each look at the streams. */
    void (*note_look)(void);

    /* On the control thread, which never calls the driver, at least every 50 ms. */
    void (*tick)(void);

    /* The writer calls these. `encode` gets each item that was queued for the measurement. */
    void (*encode)(const struct item *item);
    /* Whatever it has defined in the file must be defined again before its next use. */
    void (*forget)(void);
    /* It should fetch what is held elsewhere. The queues are read before and after this. */
    void (*flush)(bool exiting);
    /* It writes what has come, and returns whether nothing more of any window is to come. */
    bool (*settle)(const struct round *round);
    /* At exit, if a trigger never fired, it can queue events that say why. */
    void (*explain)(void);

    /* No window will open again, and the last one is written. */
    void (*retire)(void);
    /* On a thread that is ending. */
    void (*end_thread)(struct thread *thread);
    /* In a forked child, where our threads and the owners of our locks are gone. */
    void (*after_fork)(void);
};

/* They are defined in measure/table.c. */
extern const struct measurement *const measurements[MEASUREMENT_COUNT];
/* The roles of the calls that are recorded, by layer. It is set before the triggers are armed. */
extern uint32_t recorded_roles[2];

/* Calls that hook of each measurement that has it. */
#define TELL_MEASUREMENTS(hook, ...)                                                               \
    do {                                                                                           \
        for (size_t each = 0; each < MEASUREMENT_COUNT; each++) {                                  \
            if (measurements[each]->hook) {                                                        \
                measurements[each]->hook(__VA_ARGS__);                                             \
            }                                                                                      \
        }                                                                                          \
    } while (0)
