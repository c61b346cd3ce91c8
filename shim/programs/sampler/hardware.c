#include "programs/sampler/hardware.h"

#include <stdlib.h>
#include <string.h>

#include "programs/sampler/metrics.h"

#define FEWEST_SLOTS 1024
#define BUFFER_BYTES_PER_SLOT 8192 /* a sample of the default metrics takes about 5 KB */
#define FIRST_WITH_APPEND_MODE 26  /* CUDA 12.8 */
#define MAX_FRUITLESS_RESTARTS 3

static enum hardware_state state;
static uint64_t interval;
static uint32_t slots;
static void *object;
static uint8_t *image; /* where CUPTI decodes the hardware's buffer to */
static size_t image_bytes;
/* How many samples the image holds. We have read them all. */
static size_t image_used;
static uint64_t started_at;
static uint64_t read_until;
static uint64_t clock_offset;

void hardware_set_rate(uint32_t hertz)
{
    interval = SECOND / hertz;
    slots = hertz * 3 / 4 > FEWEST_SLOTS ? hertz * 3 / 4 : FEWEST_SLOTS;
}

enum hardware_state hardware_state(void)
{
    return state;
}

static bool clear_image(void)
{
    PREPARE(PmSamplingCounterDataImageInitialize, cleared, .object = object, .bytes = image_bytes,
            .image = image);
    image_used = 0;
    return CALL(PmSamplingCounterDataImageInitialize, cleared);
}

static bool hold(void)
{
    PREPARE(PmSamplingEnable, enabled, );
    if (!CALL(PmSamplingEnable, enabled)) {
        return false;
    }
    object = enabled.object;
    state = HELD;
    /* These count cycles of a clock of about 1 GHz. Samples carry their true times all the same. */
    bool has_no_timer = starts_with(plan.chip, "TU") || strcmp(plan.chip, "GA100") == 0;
    PREPARE(PmSamplingSetConfig, config, .object = object, .bytes = plan.bytes, .image = plan.image,
            .buffer_bytes = (size_t)slots * BUFFER_BYTES_PER_SLOT, .interval = interval,
            .trigger = has_no_timer ? PM_TRIGGER_CYCLES : PM_TRIGGER_TIME);
    if (pm.version < FIRST_WITH_APPEND_MODE) {
        config.size = offsetof(struct PmSamplingSetConfig, append_mode);
    }
    PREPARE(PmSamplingGetCounterDataSize, size, .object = object, .names = plan.names,
            .count = plan.count, .samples = slots);
    if (!CALL(PmSamplingSetConfig, config) || !CALL(PmSamplingGetCounterDataSize, size)) {
        return false;
    }
    image_bytes = size.bytes;
    image = calloc(1, image_bytes);
    return image ? clear_image()
                 : fail("memory", "the sampler lacks %zu bytes of memory. Lower --sample-rate.",
                        image_bytes);
}

static bool release(void)
{
    PREPARE(PmSamplingDisable, disabled, .object = object);
    state = FREE;
    free(image);
    image = NULL;
    return CALL(PmSamplingDisable, disabled);
}

static bool start(void)
{
    PREPARE(PmSamplingStart, started, .object = object);
    started_at = now();
    bool running = CALL(PmSamplingStart, started);
    state = running ? SAMPLING : HELD;
    return running;
}

static bool stop(void)
{
    PREPARE(PmSamplingStop, stopped, .object = object);
    state = HELD;
    return CALL(PmSamplingStop, stopped) && (!image_used || clear_image());
}

static bool move_to(enum hardware_state wanted)
{
    bool moved = true;
    while (moved && state != wanted) {
        moved = state == FREE       ? hold()
                : state == SAMPLING ? stop()
                : wanted == FREE    ? release()
                                    : start();
    }
    return moved;
}

bool hardware_enter(enum hardware_state wanted)
{
    if (state != SAMPLING) {
        read_until = 0;
    }
    return move_to(wanted);
}

static bool set_clock(void)
{
    return succeeded(follow_clock(pm.GetTimestamp, &clock_offset), "GetTimestamp");
}

static bool read_sample(size_t index, void (*take)(const struct sample *, uint32_t))
{
    double values[MAX_METRICS];
    PREPARE(PmSamplingCounterDataGetSampleInfo, times, .object = object, .image = image,
            .bytes = image_bytes, .index = index);
    PREPARE(ProfilerHostEvaluateToGpuValues, metrics, .host = plan.host, .image = image,
            .bytes = image_bytes, .index = index, .names = plan.names, .count = plan.count,
            .values = values);
    if (!CALL(PmSamplingCounterDataGetSampleInfo, times)) {
        return false;
    }
    uint64_t start = times.start + clock_offset;
    uint64_t end = times.end + clock_offset;
    /* Around a start and a stop come samples with no time, or that span the pause. */
    if (!times.start || times.end <= times.start || end - start > UINT32_MAX ||
        start + MILLISECOND < started_at || end <= read_until) {
        return true;
    }
    if (!CALL(ProfilerHostEvaluateToGpuValues, metrics)) {
        return false;
    }
    uint64_t gap = read_until && start > read_until ? start - read_until : 0;
    start = start > read_until ? start : read_until;
    struct sample sample = {.start = start, .duration = (uint32_t)(end - start)};
    for (size_t i = 0; i < plan.count; i++) {
        sample.values[i] = (float)values[i];
    }
    read_until = end;
    take(&sample, (uint32_t)((gap + interval / 2) / interval));
    return true;
}

/* After an overflow, CUPTI gives no more samples until it is set up again. */
static bool restart(void)
{
    static uint64_t last_read_until;
    static unsigned fruitless;
    read_until = read_until ? read_until : started_at;
    fruitless = read_until == last_read_until ? fruitless + 1 : 0;
    last_read_until = read_until;
    return fruitless < MAX_FRUITLESS_RESTARTS
               ? move_to(FREE) && move_to(SAMPLING)
               : fail("overflow", "the counters' buffer overflows before it can be read. Lower "
                                  "--sample-rate, or ask for fewer metrics.");
}

bool hardware_read(void (*take)(const struct sample *sample, uint32_t lost))
{
    PREPARE(PmSamplingDecodeData, decoded, .object = object, .image = image, .bytes = image_bytes);
    PREPARE(PmSamplingGetCounterDataInfo, info, .image = image, .bytes = image_bytes);
    int result = pm.PmSamplingDecodeData(&decoded);
    if (result == PM_OUT_OF_MEMORY || decoded.overflow) {
        return restart();
    }
    bool read = succeeded(result, "PmSamplingDecodeData") &&
                CALL(PmSamplingGetCounterDataInfo, info) && set_clock();
    for (; read && image_used < info.completed; image_used++) {
        read = read_sample(image_used, take);
    }
    /* Clearing costs as much however little is used, but what does not fit is lost. */
    return read && (image_used < slots / 2 || clear_image());
}
