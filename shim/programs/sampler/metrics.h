/* What a chip can count, and the plan for counting the chosen metrics in one pass. */
#pragma once

#include "programs/sampler/libraries.h"

struct plan {
    const char *chip;
    void *host; /* CUPTI's object, which also turns counts into metrics */
    const char *names[MAX_METRICS];
    size_t count;
    uint8_t *image;
    size_t bytes;
};
extern struct plan plan;

/* Asks the GPU for its chip and for the counters that it has. */
bool metrics_ask_gpu(void);
/* Either this, or metrics_ask_gpu, comes before the rest. */
void metrics_assume_chip(const char *chip);

/* Fills `plan`, whose names then lie in `list`. */
bool metrics_plan(struct metric_list *list);
/* Prints the chip, then for each metric: name, unit, description, type and endings, with tabs. */
bool metrics_print(void);
