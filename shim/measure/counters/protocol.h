/* What the proxy and the counter sampler share: their settings, and the messages between them.
 * docs/counters.md describes both. The functions keep no state. */
#pragma once

#include "base/sys.h"

#define SAMPLER_PROGRAM "cushim-sampler" /* beside libcushim.so */
#define MAX_METRICS 32
#define METRIC_BYTES 192
#define MESSAGE_BYTES 16384
#define DEFAULT_SAMPLE_RATE 1000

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

struct metric_list {
    size_t count;
    /* A preset's metric may have several names, parted by '|', for different chips. */
    char names[MAX_METRICS][METRIC_BYTES];
};

/* These return NULL, or what is wrong with the text and how to write it. */
const char *parse_metrics(const char *text, struct metric_list *list);
const char *parse_sample_rate(const char *text, uint32_t *hertz);

/* A device's UUID as CUDA_VISIBLE_DEVICES takes it, from the real driver. Returns a CUDA status. */
#define UUID_BYTES 48
int name_gpu(void *driver, int device, char *uuid);
