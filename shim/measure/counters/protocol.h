/* The messages between the proxy and the counter sampler, as docs/counters.md describes them. */
#pragma once

#include "config/metrics.h"

#define SAMPLER_PROGRAM "cushim-sampler" /* beside libcushim.so */
#define MESSAGE_BYTES 16384

/* A client sends one of these bytes whenever it changes its mind. */
enum wish {
    WISH_AHEAD = 'a',   /* hold the GPU's counters only until a client with another wish comes */
    WISH_READY = 'r',   /* hold them, to start at once */
    WISH_SAMPLES = 's', /* the sampler answers a WISH_READY after this with MESSAGE_STOPPED */
};

enum message_kind {
    MESSAGE_READY = 1,   /* texts: the GPU's UUID, its chip, the metrics with commas between */
    MESSAGE_FAILED = 2,  /* texts: a code, the cause and its cure. The sampler then ends */
    MESSAGE_SAMPLES = 3, /* whole samples */
    MESSAGE_STOPPED = 4,
};

struct message {
    uint32_t kind;
    uint32_t lost; /* samples, since the last message */
    char payload[MESSAGE_BYTES];
};
#define MESSAGE_HEAD offsetof(struct message, payload)

/* As in the recording, where it has only as many values as there are metrics. */
struct sample {
    uint64_t start;
    uint32_t duration;
    float values[MAX_METRICS + 1];
};

static inline size_t sample_size(size_t metrics)
{
    return (offsetof(struct sample, values) + metrics * sizeof(float) + 7) & ~(size_t)7;
}

/* A device's UUID as CUDA_VISIBLE_DEVICES takes it, from the real driver. Returns a CUDA status. */
#define UUID_BYTES 48
int name_gpu(void *driver, int device, char *uuid);
