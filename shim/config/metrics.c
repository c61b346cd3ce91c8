#include "config/metrics.h"

#include <stdio.h>
#include <string.h>

#include "config/typed.h"

#define OF_PEAK ".avg.pct_of_peak_sustained_elapsed"
#define PER_SECOND ".sum.per_second"
#define LOWEST_RATE 100
#define HIGHEST_RATE 10000

static const struct {
    const char *preset;
    const char *metric;
} presets[] = {
    {"default", "sm__cycles_active" OF_PEAK},
    {"default", "sm__pipe_tensor_cycles_active_realtime" OF_PEAK
                "|sm__pipe_shared_cycles_active_realtime" OF_PEAK},
    {"default", "dram__read_throughput" OF_PEAK "|dramc__read_throughput" OF_PEAK},
    {"default", "dram__write_throughput" OF_PEAK "|dramc__write_throughput" OF_PEAK},
    {"dram", "dram__bytes" PER_SECOND},
    {"nvlink", "nvlrx__bytes" PER_SECOND},
    {"nvlink", "nvltx__bytes" PER_SECOND},
    {"occupancy", "sm__warps_active_realtime" OF_PEAK},
    {"pcie", "pcie__read_bytes" PER_SECOND},
    {"pcie", "pcie__write_bytes" PER_SECOND},
};

static bool add(struct metric_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0) {
            return true;
        }
    }
    if (list->count == MAX_METRICS) {
        return false;
    }
    snprintf(list->names[list->count++], METRIC_BYTES, "%s", name);
    return true;
}

static const char *add_word(struct metric_list *list, const char *word)
{
    bool known = strstr(word, "__"); /* every name of NVIDIA's has that after its unit */
    bool fits = !known || add(list, word);
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (is_word(word, strlen(word), presets[i].preset)) {
            known = true;
            fits = fits && add(list, presets[i].metric);
        }
    }
    return !known ? "has a word that is no metric's name and no preset. The presets are default, "
                    "dram, nvlink, occupancy and pcie, and `cushim metrics` lists the names"
           : fits ? NULL
                  : "has too many metrics: there may be 32";
}

const char *parse_metrics(const char *text, struct metric_list *list)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    list->count = 0;
    text += strspn(text, "," BLANKS);
    do {
        size_t length = strspn(text, letters);
        char word[METRIC_BYTES];
        snprintf(word, sizeof word, "%.*s", (int)length, text);
        text += length + strspn(text + length, BLANKS);
        if (!length || length >= sizeof word || (*text && *text != ',')) {
            return "is not a list of metrics. Write it like default,pcie,sm__warps_launched.sum";
        }
        const char *problem = add_word(list, word);
        if (problem) {
            return problem;
        }
        text += strspn(text, "," BLANKS);
    } while (*text);
    return NULL;
}

const char *parse_sample_rate(const char *text, uint32_t *hertz)
{
    uint64_t rate = 0;
    if (!parse_rate(text, &rate) || rate < LOWEST_RATE || rate > HIGHEST_RATE) {
        return "is not a rate from 100Hz to 10kHz. Write it like 500Hz or 10kHz";
    }
    *hertz = (uint32_t)rate;
    return NULL;
}
