/* What we need of NCCL's profiler interface, in versions 1 (NCCL 2.23) to 5 (2.28). */
#pragma once

#include "base/sys.h"

#define NEWEST_NCCL_INTERFACE 5
/* Versions that we do not know are passed on to the program's own plugin. */
#define HIGHEST_NCCL_VERSION 16
#define NCCL_VERSIONS(EACH)                                                                        \
    EACH(1)                                                                                        \
    EACH(2)                                                                                        \
    EACH(3)                                                                                        \
    EACH(4)                                                                                        \
    EACH(5)                                                                                        \
    EACH(6) EACH(7) EACH(8) EACH(9) EACH(10) EACH(11) EACH(12) EACH(13) EACH(14) EACH(15) EACH(16)

/* The types of events, which are also the bits of NCCL's mask. */
enum {
    NCCL_GROUP = 1 << 0,
    NCCL_COLLECTIVE = 1 << 1,
    NCCL_TRANSFER = 1 << 2, /* a send or a receive */
    NCCL_PROXY_OPERATION = 1 << 3,
    NCCL_PROXY_STEP = 1 << 4,
    NCCL_PROXY_CONTROL = 1 << 5,
    NCCL_KERNEL_CHANNEL = 1 << 6,
    NCCL_NETWORK = 1 << 7,
    NCCL_GROUP_CALL = 1 << 8,
    NCCL_COLLECTIVE_CALL = 1 << 9,
    NCCL_TRANSFER_CALL = 1 << 10,
};

struct nccl_interface {
    const char *name;
    union {
        int (*init_1)(void **context, int *mask); /* also in 2 and 3 */
        int (*init_4)(void **context, int *mask, const char *name, uint64_t hash, int nodes,
                      int size, int rank, void *log);
        int (*init_5)(void **context, uint64_t hash, int *mask, const char *name, int nodes,
                      int size, int rank, void *log);
    };
    int (*start)(void *context, void **event, void *description);
    int (*stop)(void *event);
    int (*record_state)(void *event, int state, void *arguments);
    int (*finalize)(void *context);
};

/* A collective, send or receive, as any version describes it. Its texts are NCCL's. */
struct nccl_operation {
    uint64_t hash; /* only before version 4 */
    int rank;
    uint8_t function; /* FUNCTION_* of format.h */
    uint64_t sequence;
    uint64_t count;
    int peer;
    const char *datatype;
    const char *algorithm;
    const char *protocol;
};

uint64_t nccl_type_of(int version, const void *description);
/* For an event of the type NCCL_COLLECTIVE or NCCL_TRANSFER. */
struct nccl_operation nccl_operation_of(int version, const void *description);
uint64_t nccl_bytes_of(const struct nccl_operation *operation);
