/* The little of CUPTI's PM sampling that we use, as of CUDA 12.6. Later versions only add fields at
 * the ends. tests/test_counters_abi.py checks that on real headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    PM_OUT_OF_MEMORY = 8,
    PM_PROFILER_TYPE = 1,
    PM_TRIGGER_CYCLES = 0,
    PM_TRIGGER_TIME = 1,
    PM_METRIC_TYPES = 3, /* counter, ratio, throughput */
};

/* Declares a function's parameters. CUPTI wants their size without the padding after `last`. */
#define PARAMETERS(name, last, ...)                                                                \
    struct name {                                                                                  \
        size_t size;                                                                               \
        void *reserved;                                                                            \
        __VA_ARGS__                                                                                \
    };                                                                                             \
    enum { name##_size = offsetof(struct name, last) + sizeof(((struct name *)0)->last) }

// clang-format off
PARAMETERS(ProfilerInitialize, reserved, );
PARAMETERS(DeviceGetChipName, chip, size_t device; const char *chip;);

PARAMETERS(ProfilerHostInitialize, host,
           int type; const char *chip; const uint8_t *availability; void *host;);
PARAMETERS(ProfilerHostDeinitialize, host, void *host;);
PARAMETERS(ProfilerHostGetBaseMetrics, count,
           void *host; int type; const char **names; size_t count;);
PARAMETERS(ProfilerHostGetSubMetrics, endings,
           void *host; int type; const char *name; size_t count; const char **endings;);
PARAMETERS(ProfilerHostGetMetricProperties, type,
           void *host; const char *name; const char *description; const char *hardware;
           const char *unit; int type;);
PARAMETERS(ProfilerHostConfigAddMetrics, count, void *host; const char **names; size_t count;);
PARAMETERS(ProfilerHostGetConfigImageSize, bytes, void *host; size_t bytes;);
PARAMETERS(ProfilerHostGetConfigImage, image, void *host; size_t bytes; uint8_t *image;);
PARAMETERS(ProfilerHostGetNumOfPasses, passes, size_t bytes; uint8_t *image; size_t passes;);
PARAMETERS(ProfilerHostEvaluateToGpuValues, values,
           void *host; const uint8_t *image; size_t bytes; size_t index; const char **names;
           size_t count; double *values;);

PARAMETERS(PmSamplingGetCounterAvailability, image, size_t device; size_t bytes; uint8_t *image;);
PARAMETERS(PmSamplingEnable, object, size_t device; void *object;);
PARAMETERS(PmSamplingDisable, object, void *object;);
PARAMETERS(PmSamplingStart, object, void *object;);
PARAMETERS(PmSamplingStop, object, void *object;);
/* 12.8 added `append_mode`. Its 0 is what 12.6 does. */
PARAMETERS(PmSamplingSetConfig, append_mode,
           void *object; size_t bytes; const uint8_t *image; size_t buffer_bytes;
           uint64_t interval; int trigger; int append_mode;);
PARAMETERS(PmSamplingGetCounterDataSize, bytes,
           void *object; const char **names; size_t count; uint32_t samples; size_t bytes;);
PARAMETERS(PmSamplingCounterDataImageInitialize, image,
           void *object; size_t bytes; uint8_t *image;);
PARAMETERS(PmSamplingDecodeData, overflow,
           void *object; uint8_t *image; size_t bytes; int reason; uint8_t overflow;);
PARAMETERS(PmSamplingGetCounterDataInfo, completed,
           const uint8_t *image; size_t bytes; size_t total; size_t populated; size_t completed;);
PARAMETERS(PmSamplingCounterDataGetSampleInfo, end,
           void *object; const uint8_t *image; size_t bytes; size_t index; uint64_t start;
           uint64_t end;);

#define EACH_PM_FUNCTION(X) \
    X(ProfilerInitialize) X(DeviceGetChipName) X(ProfilerHostInitialize) \
    X(ProfilerHostDeinitialize) X(ProfilerHostGetBaseMetrics) X(ProfilerHostGetSubMetrics) \
    X(ProfilerHostGetMetricProperties) X(ProfilerHostConfigAddMetrics) \
    X(ProfilerHostGetConfigImageSize) X(ProfilerHostGetConfigImage) X(ProfilerHostGetNumOfPasses) \
    X(ProfilerHostEvaluateToGpuValues) X(PmSamplingGetCounterAvailability) X(PmSamplingEnable) \
    X(PmSamplingDisable) X(PmSamplingStart) X(PmSamplingStop) X(PmSamplingSetConfig) \
    X(PmSamplingGetCounterDataSize) X(PmSamplingCounterDataImageInitialize) \
    X(PmSamplingDecodeData) X(PmSamplingGetCounterDataInfo) X(PmSamplingCounterDataGetSampleInfo)
// clang-format on
