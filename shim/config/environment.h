/* The environment that puts the proxies in a program's way, for `cushim wrap` and `cushim-run`.
 * The measured program never calls these. Python does, in cushim/launch/core.py. */
#pragma once

#include "config/command.h"

/* Each path is a full one. */
struct cushim_libraries {
    const char *folder; /* It holds libcushim.so and the driver's proxy. */
    const char *driver; /* the real one */
    /* These are preloaded if runtime calls are to be seen. The list ends with NULL. */
    const char *const *runtimes;
    /* Makes a link with that name, in a folder that fits the loader. It may return NULL. */
    const char *(*link)(const char *target, const char *name);
};

enum readiness {
    READY = 0,
    READY_BUT_FOR_NEW_NAMES = 1, /* The program can be measured, and `problem` has a warning. */
    NOT_READY = 2,
};

/* Call it once the options' variables are set. `problem` has room for ERROR_BYTES. */
CUSHIM_EXPORT enum readiness cushim_prepare_environment(const struct cushim_variables *variables,
                                                        const struct cushim_libraries *libraries,
                                                        char *problem);

/* Whether the options ask to see calls to the runtime. */
CUSHIM_EXPORT bool cushim_needs_runtime(const struct cushim_variables *variables);
CUSHIM_EXPORT bool cushim_watches(const struct cushim_variables *variables);
/* The loader splits or expands its lists at some characters, and has no way to quote them. */
CUSHIM_EXPORT bool cushim_fits_loader(const char *path);

#define NCCL_PLUGIN "libnccl-profiler.so"
/* This has what NCCL_PROFILER_PLUGIN had, before that was made to name ours. */
#define THEIR_NCCL_PLUGIN "CUSHIM_NCCL_PLUGIN"
