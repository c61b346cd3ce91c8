/* The counter sampler. docs/counters.md says how it is started and what it answers. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/detach.h"
#include "config/recovery.h"
#include "programs/sampler/hardware.h"
#include "programs/sampler/meeting.h"
#include "programs/sampler/metrics.h"
#include "programs/sampler/server.h"

#define USAGE                                                                                      \
    "usage: " SAMPLER_PROGRAM " check|list|serve GPU [DRIVER [CUPTI]]\n"                           \
    "GPU is a number or a UUID. For check and list it may be a chip, such as GH100.\n"

static struct metric_list chosen;
static struct cupti_places places;
static char terms[MAX_METRICS * METRIC_BYTES + 512];

static char *copy_of(const char *name)
{
    return variable(name) ? strdup(variable(name)) : NULL;
}

static bool read_settings(void)
{
    recover_variables();
    const char *metrics = variable("CUSHIM_METRICS") ? variable("CUSHIM_METRICS") : "default";
    const char *rate = variable("CUSHIM_SAMPLE_RATE");
    uint32_t hertz = DEFAULT_SAMPLE_RATE;
    const char *problem = parse_metrics(metrics, &chosen);
    if (problem) {
        return fail("setting", "'%.200s' %s.", metrics, problem);
    }
    problem = rate ? parse_sample_rate(rate, &hertz) : NULL;
    if (problem) {
        return fail("setting", "'%.200s' %s.", rate, problem);
    }
    hardware_set_rate(hertz);
    append(terms, sizeof terms, "%s %u %.200s", CUSHIM_VERSION, hertz,
           variable("CUSHIM_JOB") ? variable("CUSHIM_JOB") : "");
    for (size_t i = 0; i < chosen.count; i++) {
        append(terms, sizeof terms, " %s", chosen.names[i]);
    }
    return true;
}

/* A proxy that we load then only forwards, and no other profiler comes with the driver. */
static void forget_variables(void)
{
    places.chosen = copy_of("CUSHIM_CUPTI");
    places.folders = copy_of("CUSHIM_CUPTI_FOLDERS");
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        if ((!starts_with(*entry, "CUSHIM_") || starts_with(*entry, "CUSHIM_REAL_")) &&
            !starts_with(*entry, "CUDA_INJECTION64_PATH=") &&
            !starts_with(*entry, "NVTX_INJECTION64_PATH=")) {
            *kept++ = *entry;
        }
    }
    *kept = NULL;
}

static bool make_plan(void)
{
    return load_cupti(places) && metrics_ask_gpu() && metrics_plan(&chosen);
}

static bool serve(const char *name, const char *driver)
{
    int client = detach();
    int listener = -1;
    server_begin(client);
    bool served = read_settings();
    forget_variables();
    /* With a UUID, a sampler that only hands its client over need not start the driver. */
    bool is_uuid = strchr(name, '-');
    served = served && (is_uuid || open_gpu(name, driver)) &&
             meeting_join(is_uuid ? name : gpu.uuid, terms, client, &listener) &&
             (listener < 0 ||
              ((!is_uuid || open_gpu(name, driver)) && make_plan() && server_run(listener)));
    if (!served) {
        server_tell_failure();
    }
    hardware_enter(FREE);
    return served;
}

static bool is_chip(const char *name)
{
    return !strchr(name, '-') && (*name < '0' || *name > '9');
}

static bool open_target(const char *name, const char *driver)
{
    forget_variables();
    if (!is_chip(name)) {
        return open_gpu(name, driver) && load_cupti(places) && metrics_ask_gpu();
    }
    gpu.driver_version = 20000; /* with no driver, any CUPTI will do */
    metrics_assume_chip(name);
    return load_cupti(places);
}

static bool check(const char *name, const char *driver)
{
    bool able = read_settings() && open_target(name, driver) && metrics_plan(&chosen) &&
                (is_chip(name) || (hardware_enter(SAMPLING) && hardware_enter(FREE)));
    if (able) {
        printf("%s (%s) can be sampled with %s\n", *gpu.uuid ? gpu.uuid : "a GPU", plan.chip,
               pm.path);
    }
    return able;
}

static bool list(const char *name, const char *driver)
{
    return open_target(name, driver) && metrics_print();
}

int main(int count, char **words)
{
    bool (*command)(const char *, const char *) = count < 3 || count > 5           ? NULL
                                                  : strcmp(words[1], "serve") == 0 ? serve
                                                  : strcmp(words[1], "check") == 0 ? check
                                                  : strcmp(words[1], "list") == 0  ? list
                                                                                   : NULL;
    if (!command) {
        fputs(USAGE, stderr);
        return 2;
    }
    places.programs = count > 4 && *words[4] ? words[4] : NULL;
    bool done = command(words[2], count > 3 && *words[3] ? words[3] : NULL);
    if (!done) {
        fprintf(stderr, "%s: %s\n", failure.code, failure.text);
    }
    /* CUPTI's exit handlers have nothing to do for us, and take time. */
    _exit(fflush(stdout) != 0 || !done);
}
