/* The CUSHIM_* variables. They are read once, as the first proxy loads, and then only read. */
#pragma once

#include "config/trigger.h"

#define MAX_TRIGGERS 16 /* of each direction; a set of them fits in 32 bits */
#define FOREVER UINT64_MAX

enum measure {
    MEASURE_GPU = 1,
    MEASURE_CALLS = 2,
    MEASURE_EXTERNAL = 4,
    MEASURE_NONE = 8,
    MEASURE_PYTHON = 16,
    MEASURE_COUNTERS = 32,
};

struct config {
    bool wanted; /* some variable is set */
    bool valid;
    char error[ERROR_BYTES];
    struct trigger triggers[2 * MAX_TRIGGERS];
    unsigned trigger_count;
    uint32_t starts; /* sets of triggers */
    uint32_t stops;
    uint32_t of_kind[TRIGGER_KINDS];
    unsigned measure;
    uint64_t repeat;
    bool always_on; /* --repeat forever */
    uint64_t max_size;
    uint64_t drain_time; /* 0 for the defaults */
    uint32_t sample_rate;
    char *output;
    char *ranks;
    char *plugin;
    bool has_listener; /* a plugin or a profiler is told of each window */
    const char *job;   /* these three come from `cushim wrap` */
    const char *marks;
    const char *folder; /* what relative paths start from */
};
extern struct config config;

/* Runs the statement after it for each trigger of a set, as `name`. */
#define EACH_TRIGGER(name, set)                                                                    \
    for (struct trigger * (name) = config.triggers;                                                \
         (name) < config.triggers + config.trigger_count; (name)++)                                \
        if ((set) >> ((name) - config.triggers) & 1)

void config_read(void);
#define MEASURE_LIST_BYTES 64
void config_list_measures(char *list);
uint32_t config_triggers_naming(const char *symbol);

/* The process's rank, or -1. Launchers may set it after we load, so it is read when asked for. */
long config_rank(void);
bool config_chooses_rank(long rank);
/* The output folder, in PATH_MAX bytes, with its placeholders filled. */
bool config_output(long rank, char *path);

/* A list has one trigger a line. Without lines, a comma or semicolon parts them if a trigger
 * follows it. For the command line too. */
CUSHIM_EXPORT size_t cushim_first_trigger_length(const char *list, bool in_lines);
/* For the command line: false, and ERROR_BYTES of `error`, if the variable cannot have this value.
 */
CUSHIM_EXPORT bool cushim_check_variable(const char *name, const char *value, char *error);
