/* For a library that `cushim wrap --plugin` calls at the edges of each window. C or C++.
 * docs/plugins.md says when it is called, and how to build one. */
#pragma once

#include <stdint.h>

#define CUSHIM_PLUGIN_VERSION 1

#ifdef __cplusplus
#define CUSHIM_PLUGIN_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define CUSHIM_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* Later releases may add fields at the end. */
struct cushim_window {
    uint32_t number;       /* from 1, as in the recording */
    uint32_t gpu_is_idle;  /* 0 if the program's work is still running */
    int64_t rank;          /* -1 for none */
    void *context;         /* the CUcontext that is current */
    const char *recording; /* the folder that the recording goes to */
};

struct cushim_plugin {
    uint32_t version;
    void (*opened)(const struct cushim_window *window); /* either may be NULL */
    void (*closed)(const struct cushim_window *window);
};

/* A plugin has one of these: CUSHIM_PLUGIN(opened, closed); */
#define CUSHIM_PLUGIN(opened, closed)                                                              \
    CUSHIM_PLUGIN_EXPORT const struct cushim_plugin cushim_plugin = {CUSHIM_PLUGIN_VERSION,        \
                                                                     (opened), (closed)}

/* Hooks around the driver's entry points. They need cuda.h and cushim_arguments.h. `call` points to
 * the arguments, which are named as in cuda.h:
 *
 *     CUSHIM_BEFORE(cuLaunchKernel) { blocks += call->gridDimX; }
 *     CUSHIM_AFTER(cuMemAlloc) { bytes += result == CUDA_SUCCESS ? call->bytesize : 0; }
 */
#define CUSHIM_BEFORE(name) CUSHIM_HOOK(before, name)
#define CUSHIM_AFTER(name) CUSHIM_HOOK(after, name)

/* By here, cuda.h has turned a name into its current form: cuMemAlloc into cuMemAlloc_v2. */
#define CUSHIM_HOOK(when, symbol)                                                                  \
    struct cushim_arguments_##when##_##symbol {                                                    \
        CUSHIM_ARGUMENTS_##symbol                                                                  \
    };                                                                                             \
    CUSHIM_PLUGIN_EXPORT void cushim_##when##_##symbol(                                            \
        __attribute__((unused)) const struct cushim_arguments_##when##_##symbol *call,             \
        __attribute__((unused)) int result)
