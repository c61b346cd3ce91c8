#include "programs/sampler/metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct plan plan;
static uint8_t *availability;

bool metrics_ask_gpu(void)
{
    PREPARE(ProfilerInitialize, profiler, );
    PREPARE(DeviceGetChipName, device, );
    if (!CALL(ProfilerInitialize, profiler) || !CALL(DeviceGetChipName, device)) {
        return false;
    }
    plan.chip = device.chip;
    /* Only a chip newer than CUPTI needs this. It fails without permission or beside another
     * profiler, and names can be listed and checked all the same. */
    PREPARE(PmSamplingGetCounterAvailability, counters, );
    if (pm.PmSamplingGetCounterAvailability(&counters) == 0 &&
        (counters.image = calloc(1, counters.bytes)) &&
        pm.PmSamplingGetCounterAvailability(&counters) == 0) {
        availability = counters.image;
    } else {
        free(counters.image);
    }
    return true;
}

void metrics_assume_chip(const char *chip)
{
    plan.chip = chip;
}

static bool open_host(struct plan *into)
{
    PREPARE(ProfilerHostInitialize, host, .type = PM_PROFILER_TYPE, .chip = plan.chip,
            .availability = availability);
    bool opened = CALL(ProfilerHostInitialize, host);
    into->host = opened ? host.host : NULL;
    return opened;
}

static void discard(struct plan *trial)
{
    PREPARE(ProfilerHostDeinitialize, host, .host = trial->host);
    if (trial->host) {
        pm.ProfilerHostDeinitialize(&host);
    }
    free(trial->image);
    trial->host = trial->image = NULL;
}

static bool is_known(void *host, const char *name)
{
    PREPARE(ProfilerHostConfigAddMetrics, added, .host = host, .names = &name, .count = 1);
    return pm.ProfilerHostConfigAddMetrics(&added) == 0;
}

/* The passes that its metrics need, or 0 after a failure. */
static size_t schedule(struct plan *trial)
{
    if (!open_host(trial)) {
        return 0;
    }
    /* All at once: CUPTI gives each call's metrics passes of their own. */
    PREPARE(ProfilerHostConfigAddMetrics, added, .host = trial->host, .names = trial->names,
            .count = trial->count);
    PREPARE(ProfilerHostGetConfigImageSize, size, .host = trial->host);
    if (!CALL(ProfilerHostConfigAddMetrics, added) || !CALL(ProfilerHostGetConfigImageSize, size)) {
        return 0;
    }
    trial->bytes = size.bytes;
    trial->image = calloc(1, size.bytes);
    PREPARE(ProfilerHostGetConfigImage, image, .host = trial->host, .bytes = size.bytes,
            .image = trial->image);
    PREPARE(ProfilerHostGetNumOfPasses, passes, .bytes = size.bytes, .image = trial->image);
    if (!CALL(ProfilerHostGetConfigImage, image) || !CALL(ProfilerHostGetNumOfPasses, passes)) {
        return 0;
    }
    return passes.passes ? passes.passes : 1; /* a constant needs no counter */
}

/* Whether the metrics of this set, a bit for each, fit in one pass. */
static bool fit_together(uint32_t set)
{
    struct plan trial = {0};
    for (size_t i = 0; i < plan.count; i++) {
        if (set >> i & 1) {
            trial.names[trial.count++] = plan.names[i];
        }
    }
    bool fit = schedule(&trial) == 1;
    discard(&trial);
    return fit;
}

static bool refuse_passes(size_t passes)
{
    char runs[sizeof failure.text] = "";
    uint32_t left = (uint32_t)((UINT64_C(1) << plan.count) - 1);
    while (left) {
        uint32_t run = 0;
        for (size_t i = 0; i < plan.count; i++) {
            uint32_t bit = left & UINT32_C(1) << i;
            if (bit && fit_together(run | bit)) {
                const char *before = run ? "," : *runs ? " and --metrics " : "--metrics ";
                append(runs, sizeof runs, "%s%s", before, plan.names[i]);
                run |= bit;
            } else if (bit && !run) {
                return fail("passes",
                            "%s needs several passes by itself on %s, and sampling has only one. "
                            "Leave it out; ncu can measure it.",
                            plan.names[i], plan.chip);
            }
        }
        left &= ~run;
    }
    return fail("passes",
                "these metrics need %zu passes on %s, and sampling has only one. Split them "
                "over runs: %s",
                passes, plan.chip, runs);
}

static bool is_planned(const char *name)
{
    for (size_t i = 0; i < plan.count; i++) {
        if (strcmp(plan.names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

/* Of a preset's names for one metric, the first that this chip can sample; or else the first. */
static const char *choose(char *names)
{
    for (char *rest = strchr(names, '|') ? names : NULL; rest;) {
        struct plan trial = {.names = {strsep(&rest, "|")}, .count = 1};
        bool fits = schedule(&trial) == 1;
        discard(&trial);
        if (fits) {
            return trial.names[0];
        }
    }
    return names;
}

bool metrics_plan(struct metric_list *list)
{
    struct plan trial = {0};
    if (!open_host(&trial)) {
        return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        const char *name = choose(list->names[i]);
        if (!is_known(trial.host, name)) {
            /* launch/sampler.py takes the first word for the name. */
            return fail("metric", "%s is not a metric of this %s. `cushim metrics` lists them.",
                        name, plan.chip);
        }
        if (!is_planned(name)) {
            plan.names[plan.count++] = name;
        }
    }
    discard(&trial);
    size_t passes = schedule(&plan);
    return passes == 1 || (passes && refuse_passes(passes));
}

static void print_field(const char *text)
{
    for (; text && *text; text++) {
        putchar((unsigned char)*text < ' ' ? ' ' : *text);
    }
    putchar('\t');
}

/* Before CUDA 13, CUPTI knows a sampled metric's name and nothing else of it. */
static void print_metric(int type, const char *name)
{
    PREPARE(ProfilerHostGetMetricProperties, about, .host = plan.host, .name = name);
    PREPARE(ProfilerHostGetSubMetrics, forms, .host = plan.host, .type = type, .name = name);
    pm.ProfilerHostGetMetricProperties(&about);
    pm.ProfilerHostGetSubMetrics(&forms);
    print_field(name);
    print_field(about.unit);
    print_field(about.description);
    printf("%d\t", type);
    for (size_t i = 0; i < forms.count; i++) {
        printf("%s%s", i ? " " : "", forms.endings[i]);
    }
    putchar('\n');
}

bool metrics_print(void)
{
    bool printed = open_host(&plan);
    puts(plan.chip);
    for (int type = 0; printed && type < PM_METRIC_TYPES; type++) {
        PREPARE(ProfilerHostGetBaseMetrics, all, .host = plan.host, .type = type);
        printed = CALL(ProfilerHostGetBaseMetrics, all);
        for (size_t i = 0; printed && i < all.count; i++) {
            print_metric(type, all.names[i]);
        }
    }
    return printed;
}
