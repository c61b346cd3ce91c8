/* A libcupti that has PM sampling and nothing else, built on NVIDIA's headers.
 *
 * Samples come on the real clock. In each 100 ms of CLOCK_MONOTONIC the GPU multiplies for 40,
 * copies for 40 and idles for 20. "fake__gpu.sum.per_second" is the last byte of the GPU's UUID.
 * Metrics whose names hold "second_pass" share a pass with no others, and "two_passes" needs two.
 *   FAKE_PM_FOLDER=PATH     needed. It gets `log`, with "PID NAME" for each call of weight, and a
 *                           lock for each GPU's counters
 *   FAKE_PM_FAIL=NAME:N     that function fails with result N
 *   FAKE_PM_HANG=NAME       that function never returns; FAKE_PM_CRASH=NAME, it is killed
 *   FAKE_PM_SLOW=MS         how long cuptiProfilerInitialize takes
 *   FAKE_PM_CHIP=NAME       GH100
 */
#include <cuda.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <cupti_version.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <string>

namespace
{
const uint64_t MS = 1000000;
const size_t BUFFER_BYTES_PER_SAMPLE = 5300;
const char *counters[] = {"sm__cycles_active", "sm__pipe_tensor_cycles_active_realtime",
                          "dram__bytes",       "pcie__read_bytes",
                          "pcie__write_bytes", "fake__gpu",
                          "fake__second_pass", "fake__two_passes"};
const char *throughputs[] = {"dram__read_throughput", "dram__write_throughput"};
const char *endings[] = {".avg.pct_of_peak_sustained_elapsed", ".sum", ".sum.per_second"};

struct Image {
    size_t count;
    uint64_t times[1][2];
};

struct {
    int lock = -1;
    bool running, overflowed, fresh;
    uint64_t interval, next;
    size_t capacity;
} gpu;

const char *setting(const char *name, const char *otherwise = "")
{
    return getenv(name) ? getenv(name) : otherwise;
}

uint64_t clock_now()
{
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* Like the wall clock, CUPTI's is far from the recording's. */
const uint64_t EPOCH = 1700000000000000000;

int gpu_number()
{
    CUuuid uuid;
    return cuDeviceGetUuid(&uuid, 0) ? -1 : uuid.bytes[15];
}

CUptiResult enter(const char *name, bool logged, bool well_sized)
{
    if (logged) {
        FILE *log = fopen((std::string(setting("FAKE_PM_FOLDER")) + "/log").c_str(), "ae");
        fprintf(log, "%d %s\n", getpid(), name);
        fclose(log);
    }
    while (strcmp(setting("FAKE_PM_HANG"), name) == 0) {
        pause();
    }
    if (strcmp(setting("FAKE_PM_CRASH"), name) == 0) {
        raise(SIGKILL);
    }
    const char *failing = setting("FAKE_PM_FAIL");
    if (strncmp(failing, name, strlen(name)) == 0 && failing[strlen(name)] == ':') {
        return (CUptiResult)atoi(failing + strlen(name) + 1);
    }
    return well_sized ? CUPTI_SUCCESS : CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
}

template <size_t N> bool is_among(const std::string &name, const char *(&bases)[N])
{
    for (const char *base : bases) {
        for (const char *ending : endings) {
            if (name == std::string(base) + ending) {
                return true;
            }
        }
    }
    return false;
}

/* The share of a sample that lies in this part of each 100 ms. */
double share(uint64_t start, uint64_t end, uint64_t from, uint64_t to)
{
    auto before = [&](uint64_t time) {
        return time / (100 * MS) * (to - from) + std::clamp(time % (100 * MS), from, to) - from;
    };
    return double(before(end) - before(start)) / double(end - start);
}

double value_of(const std::string &name, uint64_t start, uint64_t end)
{
    double multiplying = share(start, end, 0, 40 * MS);
    double copying = share(start, end, 40 * MS, 80 * MS);
    auto has = [&](const char *part) { return name.find(part) != name.npos; };
    return has("tensor")       ? 90 * multiplying
           : has("sm__")       ? 95 * (multiplying + copying)
           : has("throughput") ? 40 * copying
           : has("fake__gpu")  ? gpu_number()
           : has("per_second") ? 2e12 * copying
                               : 2e3 * copying * double(end - start);
}
} // namespace

struct CUpti_Profiler_Host_Object {
    int passes;
};

#define FUNCTION(name, type, logged, ...)                                                          \
    extern "C" CUptiResult name(type *p)                                                           \
    {                                                                                              \
        if (CUptiResult result = enter(#name, logged, p->structSize == type##_STRUCT_SIZE)) {      \
            return result;                                                                         \
        }                                                                                          \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }
#define HOST(name, ...)                                                                            \
    FUNCTION(cuptiProfilerHost##name, CUpti_Profiler_Host_##name##_Params, false, __VA_ARGS__)
#define PM(name, logged, ...)                                                                      \
    FUNCTION(cuptiPmSampling##name, CUpti_PmSampling_##name##_Params, logged, __VA_ARGS__)
#define REQUIRE(condition, error)                                                                  \
    if (!(condition)) {                                                                            \
        return CUPTI_ERROR_##error;                                                                \
    }

extern "C" CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

extern "C" CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    static char name[32];
    snprintf(name, sizeof name, "FAKE_ERROR_%d", result);
    *text = name;
    return CUPTI_SUCCESS;
}

extern "C" CUptiResult cuptiGetTimestamp(uint64_t *time)
{
    *time = clock_now() + EPOCH;
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, true,
         usleep(1000 * atoi(setting("FAKE_PM_SLOW"))))
FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, false,
         p->pChipName = setting("FAKE_PM_CHIP", "GH100"))

HOST(Initialize, {
    REQUIRE(p->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING, INVALID_PARAMETER);
    p->pHostObject = new CUpti_Profiler_Host_Object();
})
HOST(Deinitialize, delete p->pHostObject)
HOST(GetBaseMetrics, {
    bool counts = p->metricType == CUPTI_METRIC_TYPE_COUNTER;
    p->ppMetricNames = counts ? counters : throughputs;
    p->numMetrics = counts                                     ? std::size(counters)
                    : p->metricType == CUPTI_METRIC_TYPE_RATIO ? 0
                                                               : std::size(throughputs);
})
HOST(GetSubMetrics, {
    p->ppSubMetrics = endings;
    p->numOfSubmetrics = std::size(endings);
})
HOST(GetMetricProperties, p->pDescription = strstr(p->pMetricName, "pcie") ? "on the bus" : "fake")
HOST(ConfigAddMetrics, {
    bool first = false;
    bool second = false;
    for (size_t i = 0; i < p->numMetrics; i++) {
        const char *name = p->ppMetricNames[i];
        REQUIRE(is_among(name, counters) || is_among(name, throughputs), INVALID_PARAMETER);
        first |= !strstr(name, "second_pass");
        second |= strstr(name, "_pass") != nullptr;
    }
    p->pHostObject->passes += first + second; /* as in CUPTI, no pass serves two calls */
})
HOST(GetConfigImageSize, p->configImageSize = 1)
HOST(GetConfigImage, *p->pConfigImage = p->pHostObject->passes)
HOST(GetNumOfPasses, p->numOfPasses = *p->pConfigImage)
HOST(EvaluateToGpuValues, {
    const uint64_t *times = ((const Image *)p->pCounterDataImage)->times[0] + 2 * p->rangeIndex;
    for (size_t i = 0; i < p->numMetrics; i++) {
        p->pMetricValues[i] = value_of(p->ppMetricNames[i], times[0], times[1]);
    }
})

PM(GetCounterAvailability, false, p->counterAvailabilityImageSize = 1)
PM(Enable, true, {
    REQUIRE(gpu.lock < 0 && p->deviceIndex == 0, INVALID_OPERATION);
    std::string path = setting("FAKE_PM_FOLDER") + ("/gpu" + std::to_string(gpu_number()));
    gpu.lock = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    gpu.overflowed = false;
    p->pPmSamplingObject = (CUpti_PmSampling_Object *)&gpu;
})
PM(Disable, true, {
    REQUIRE(gpu.lock >= 0 && !gpu.running, INVALID_OPERATION);
    close(gpu.lock);
    gpu.lock = -1;
})
PM(SetConfig, true, {
    bool has_timer = strcmp(setting("FAKE_PM_CHIP"), "GA100") != 0;
    bool by_time = p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    REQUIRE(*p->pConfig == 1 && (has_timer || !by_time), NOT_SUPPORTED);
    REQUIRE(flock(gpu.lock, LOCK_EX | LOCK_NB) == 0, HARDWARE_BUSY);
    gpu.interval = by_time ? p->samplingInterval : p->samplingInterval * 4 / 5;
    gpu.capacity = p->hardwareBufferSize / BUFFER_BYTES_PER_SAMPLE;
})
PM(GetCounterDataSize, false, p->counterDataSize = sizeof(Image) + 16 * p->maxSamples)
FUNCTION(cuptiPmSamplingCounterDataImageInitialize,
         CUpti_PmSampling_CounterDataImage_Initialize_Params, false,
         ((Image *)p->pCounterData)->count = 0)
PM(Start, true, {
    REQUIRE(gpu.lock >= 0 && !gpu.running, INVALID_OPERATION);
    gpu.running = gpu.fresh = true;
    gpu.next = clock_now();
})
PM(Stop, true, {
    REQUIRE(gpu.running, INVALID_OPERATION);
    gpu.running = false;
})
PM(DecodeData, false, {
    uint64_t time = clock_now();
    gpu.overflowed |= (time - gpu.next) / gpu.interval > gpu.capacity;
    p->overflow = gpu.overflowed;
    REQUIRE(!gpu.overflowed, OUT_OF_MEMORY);
    Image *image = (Image *)p->pCounterDataImage;
    auto add = [&](uint64_t start, uint64_t end) {
        if (sizeof(Image) + 16 * image->count == p->counterDataImageSize) {
            p->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
            return;
        }
        uint64_t *times = image->times[0] + 2 * image->count++;
        times[0] = start;
        times[1] = end;
    };
    if (gpu.fresh) {
        add(gpu.next - 20 * MS, gpu.next); /* one that spans the pause */
        gpu.fresh = false;
    }
    for (; gpu.next + gpu.interval <= time; gpu.next += gpu.interval) {
        add(gpu.next, gpu.next + gpu.interval);
    }
})
PM(GetCounterDataInfo, false, p->numCompletedSamples = ((const Image *)p->pCounterDataImage)->count)
FUNCTION(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params,
         false, {
             const uint64_t *times = ((const Image *)p->pCounterDataImage)->times[0];
             p->startTimestamp = times[2 * p->sampleIndex] + EPOCH;
             p->endTimestamp = times[2 * p->sampleIndex + 1] + EPOCH;
         })
