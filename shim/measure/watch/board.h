/* What watching knows at this moment. Use it under `board_lock`, which is never held across a call
 * to the driver. A thread of the program takes that lock only when it meets a fault. */
#pragma once

#include "dispatch/streams.h"

#define MAX_GPUS 64
#define MAX_LINES 4

enum load {
    LOAD_IDLE,
    LOAD_BUSY,
    LOAD_UNSURE, /* Its last work has no mark, and the driver could not be asked about that. */
};

/* Where a stream stood at the latest look. */
struct standing {
    uint32_t id;
    int device;
    enum load load;
    /* If it is busy, it stands at work with a number above `from`, and at most `to`. */
    uint64_t from;
    uint64_t to;
    uint64_t mark_time; /* of the mark that covers `to`, or 0 */
    uint64_t given;
    uint64_t marks_ahead;
    const char *name; /* if that is one piece of work */
    bool in_call;     /* That work runs inside a call, and has no number yet. */
    /* When it was first and last seen at this place. */
    uint64_t since;
    uint64_t seen;
};

/* The name that a wait for an event or the host has in a mark. */
extern const char board_waiting[];

struct gpu {
    bool is_used;
    enum load load;
    uint64_t moved_at; /* when it last finished something, or got work while idle */
};

/* What the second in progress has had. */
struct second_tally {
    uint64_t since;
    uint64_t launches;
    uint64_t steps;
    uint64_t step_time;
    uint64_t longest_step;
    uint32_t samples;
    uint64_t missed;           /* time in which no sample could be taken */
    uint64_t unsure;           /* time in which a GPU may or may not have been busy */
    uint64_t unnamed;          /* busy time in which the work could not be named */
    uint64_t shallow_launches; /* those that may have found their stream idle */
    bool in_window;
    struct {
        uint64_t time;
        uint32_t samples;
    } busy[MAX_GPUS];
};

struct board {
    struct standing standings[MAX_STREAMS];
    struct gpu gpus[MAX_GPUS];
    uint64_t polled_at;
    uint64_t accounted_until; /* The tally's samples stand for the time up to this. */
    bool is_asleep;
    struct second_tally tally;
    /* These are from the rings. */
    uint64_t calls;
    const char *last_name;
    uint64_t last_work_at;
    bool has_collectives;
};

extern struct board board;
extern pthread_mutex_t board_lock;
extern _Atomic bool board_is_up;
/* When the look in progress began, or 0. It needs no lock. */
extern _Atomic uint64_t board_look_began_at;

/* What is known of all the work that has one name. */
struct named {
    const char *name;
    uint32_t order; /* of first sight */
    /* Its samples in this second, and those of earlier ones that are still to be written. */
    uint64_t fresh_time;
    uint32_t fresh_samples;
    uint64_t time;
    uint32_t samples;
    uint64_t longest; /* for which a stream has lately been seen to stand at it */
    const struct frame *lines[MAX_LINES]; /* at which it was seen to be launched */
    struct named *next;
};

/* All so far, linked by `next`. */
extern struct named *board_names;
/* Names are told apart by their address. NULL only without memory. */
struct named *board_named(const char *name);

/* For how long no GPU has finished anything. */
uint64_t board_still_for(uint64_t time);
