/* NCCL's communicators, and the count of each one's collectives. Any thread, but as in NCCL only
 * one at a time for each communicator. */
#pragma once

#include "base/format.h"
#include "measure/nccl/abi.h"

/* Later ones are not recorded. */
#define MAX_COMMUNICATORS 4096

struct communicator {
    _Atomic bool is_live;
    _Atomic bool is_announced;
    /* Each of its collectives, sends and receives has been seen. */
    _Atomic bool is_in_order;
    _Atomic uint32_t launched;
    int size; /* 0 if it is not known */
    uint32_t next_sequence[FUNCTION_OTHER + 1];
    /* For each peer, how many sends and how many receives there have been. */
    uint32_t (*transfers)[2];
    size_t peers;
    /* These are for the program's own plugin. */
    bool has_their_context;
    void *their_context;
};

/* Those in use come first, and each one's number is its place plus one. */
extern struct communicator communicators[MAX_COMMUNICATORS];
extern _Atomic unsigned communicator_count;

/* NULL if there are too many. */
struct communicator *communicator_add(void);
/* NULL if the context is not ours. NCCL may pass one that belongs to another process. */
struct communicator *communicator_at(void *context);
void communicator_announce(struct communicator *communicator, int version, uint64_t hash, int rank,
                           const char *name);
/* Fills in the record's communicator, sequence, order and flags. */
void communicator_count_in(struct communicator *communicator,
                           const struct nccl_operation *operation,
                           struct collective_record *record);
void communicator_end(struct communicator *communicator);
