/* The values of --metrics and --sample-rate, for the proxy and the sampler. Any thread. */
#pragma once

#include "base/sys.h"

#define MAX_METRICS 32
#define METRIC_BYTES 192
#define DEFAULT_SAMPLE_RATE 1000

struct metric_list {
    size_t count;
    /* A preset's metric may have several names, parted by '|', for different chips. */
    char names[MAX_METRICS][METRIC_BYTES];
};

/* These return NULL, or what is wrong with the text and how to write it. */
const char *parse_metrics(const char *text, struct metric_list *list);
const char *parse_sample_rate(const char *text, uint32_t *hertz);
