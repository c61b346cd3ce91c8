#include "config/config.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sys.h"
#include "measure/counters/protocol.h"

#define DEFAULT_OUTPUT "cushim-recording"
#define DEFAULT_MAX_SIZE (UINT64_C(2) << 30)
#define SMALLEST_MAX_SIZE (UINT64_C(64) << 10)

struct config config;

/* In the order of their bits. */
static const char *const measures[] = {"gpu", "calls", "external", "none", "python", "counters"};

static bool fail(struct config *into, const char *problem, const char *value)
{
    snprintf(into->error, sizeof into->error, "'%.200s' %s", value, problem);
    return false;
}

size_t cushim_first_trigger_length(const char *list, bool in_lines)
{
    size_t length = strcspn(list, in_lines ? "\n" : ",;");
    while (!in_lines && list[length] &&
           !trigger_begins(list + length + 1 + strspn(list + length + 1, " "))) {
        length += 1 + strcspn(list + length + 1, ",;");
    }
    return length;
}

static bool read_triggers(struct config *into, const char *list, bool stops)
{
    bool in_lines = strchr(list, '\n');
    uint32_t *set = stops ? &into->stops : &into->starts;
    for (list += strspn(list, " \n"); *list; list += strspn(list, " \n")) {
        size_t length = cushim_first_trigger_length(list, in_lines);
        char text[MAX_TRIGGER_BYTES + 2];
        snprintf(text, sizeof text, "%.*s", (int)length, list);
        list += length + (list[length] != '\0');
        if (__builtin_popcount(*set) == MAX_TRIGGERS) {
            return fail(into, "is one trigger too many: there may be 16", text);
        }
        struct trigger *trigger = &into->triggers[into->trigger_count];
        if (!trigger_parse(trigger, text, stops, into->error)) {
            return false;
        }
        uint32_t bit = UINT32_C(1) << into->trigger_count++;
        *set |= bit;
        into->of_kind[trigger->kind] |= bit;
    }
    return true;
}

static bool read_starts(struct config *into, const char *value)
{
    return read_triggers(into, value, false);
}

static bool read_stops(struct config *into, const char *value)
{
    return read_triggers(into, value, true);
}

static bool read_measure(struct config *into, const char *value)
{
    into->measure = 0;
    for (const char *word = value; word; word = strchr(word, ',')) {
        word += strspn(word, ", ");
        size_t length = strcspn(word, ",");
        size_t i = 0;
        while (i < COUNT_OF(measures) &&
               !(strlen(measures[i]) == length && starts_with(word, measures[i]))) {
            i++;
        }
        if (i == COUNT_OF(measures)) {
            return fail(into,
                        "is not a list of measures. Give some of gpu, calls, counters, python and "
                        "external, with "
                        "commas, or none",
                        value);
        }
        into->measure |= 1U << i;
    }
    if (into->measure & MEASURE_NONE && into->measure != MEASURE_NONE) {
        return fail(into, "asks for none and for some. Give one or the other", value);
    }
    if (into->measure & MEASURE_EXTERNAL && into->measure & MEASURE_COUNTERS) {
        return fail(into, "cannot be: counters would keep the GPU's from the other profiler",
                    value);
    }
    return !(into->measure & MEASURE_EXTERNAL && into->measure & MEASURE_GPU) ||
           fail(into, "cannot be: external leaves CUPTI to another profiler, and gpu needs it",
                value);
}

static bool read_repeat(struct config *into, const char *value)
{
    into->always_on = strcmp(value, "forever") == 0;
    into->repeat = FOREVER;
    return into->always_on || parse_count(value, &into->repeat) ||
           fail(into, "is not a number of windows. Give 1 or more, or forever", value);
}

static bool read_max_size(struct config *into, const char *value)
{
    return (parse_size(value, &into->max_size) && into->max_size >= SMALLEST_MAX_SIZE) ||
           fail(into, "is not a size of at least 64KiB. Write it like 500MB or 2GiB", value);
}

static bool read_drain_time(struct config *into, const char *value)
{
    return (parse_duration(value, &into->drain_time) && into->drain_time) ||
           fail(into, "is not a duration. Write it like 30s or 500ms", value);
}

/* 1 if the list has this rank, 0 if not, -1 if it is no list. */
static int list_has_rank(const char *list, long rank)
{
    int found = 0;
    for (char *end; *list >= '0' && *list <= '9'; list = end + 1) {
        long first = strtol(list, &end, 10);
        long last =
            *end == '-' && end[1] >= '0' && end[1] <= '9' ? strtol(end + 1, &end, 10) : first;
        found |= first <= rank && rank <= last;
        if (last < first || *end != ',') {
            return last < first || *end ? -1 : found;
        }
    }
    return -1;
}

static bool read_ranks(struct config *into, const char *value)
{
    into->ranks = strdup(value);
    return list_has_rank(value, 0) >= 0 ||
           fail(into, "is not a list of ranks. Write it like 0,3 or 0-7", value);
}

static bool expand(const char *pattern, long rank, char *path)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    bool fits = true;
    for (const char *at = pattern; *at && fits; at++) {
        const char *brace = starts_with(at, "%q{") ? strchr(at, '}') : NULL;
        if (*at != '%') {
            fits = append(path, PATH_MAX, "%c", *at);
        } else if (brace && brace > at + 3) {
            char name[256];
            snprintf(name, sizeof name, "%.*s", (int)(brace - at - 3), at + 3);
            fits = append(path, PATH_MAX, "%s", variable(name) ? variable(name) : "unset");
            at = brace;
        } else if (at[1] == 'p' || at[1] == 'r') {
            fits = append(path, PATH_MAX, "%ld", *++at == 'p' ? getpid() : rank < 0 ? 0 : rank);
        } else if (at[1] == 'h' || at[1] == '%') {
            fits = append(path, PATH_MAX, "%s", *++at == 'h' ? host : "%");
        } else {
            return false;
        }
    }
    return fits;
}

static bool read_output(struct config *into, const char *value)
{
    char path[PATH_MAX] = "";
    into->output = strdup(value);
    return expand(value, 0, path) ||
           fail(into, "is too long, or has a % that is none of %p, %h, %r, %q{VAR} and %%", value);
}

static bool read_plugin(struct config *into, const char *value)
{
    into->plugin = strdup(value);
    return true;
}

static bool read_metrics(struct config *into, const char *value)
{
    struct metric_list list;
    const char *problem = parse_metrics(value, &list);
    return !problem || fail(into, problem, value);
}

static bool read_sample_rate(struct config *into, const char *value)
{
    const char *problem = parse_sample_rate(value, &into->sample_rate);
    return !problem || fail(into, problem, value);
}

static const struct setting {
    const char *name;
    bool (*read)(struct config *into, const char *value);
} settings[] = {
    {"CUSHIM_OUTPUT", read_output},
    {"CUSHIM_START", read_starts},
    {"CUSHIM_STOP", read_stops},
    {"CUSHIM_REPEAT", read_repeat},
    {"CUSHIM_MEASURE", read_measure},
    {"CUSHIM_RANKS", read_ranks},
    {"CUSHIM_MAX_SIZE", read_max_size},
    {"CUSHIM_DRAIN_TIME", read_drain_time},
    {"CUSHIM_PLUGIN", read_plugin},
    {"CUSHIM_METRICS", read_metrics},
    {"CUSHIM_SAMPLE_RATE", read_sample_rate},
};

static void apply_defaults(void)
{
    if (!config.starts) {
        read_starts(&config, "launch:1");
    }
    if (!config.stops) {
        read_stops(&config, "exit");
    }
    if (!config.repeat) {
        /* Whoever can only be started by hand expects to be able to do it again. */
        config.repeat = config.starts & ~config.of_kind[TRIGGER_MANUAL] ? 1 : FOREVER;
    }
    config.has_listener = config.plugin || config.measure & MEASURE_EXTERNAL;
    const char *folder = variable("CUSHIM_WORKING_FOLDER");
    const char *job = variable("CUSHIM_JOB");
    config.folder = folder ? strdup(folder) : getcwd(NULL, 0);
    config.job = job ? strdup(job) : "";
}

void config_read(void)
{
    const char *marks = variable("CUSHIM_MARKS");
    config.marks = marks ? strdup(marks) : NULL;
    config.measure = MEASURE_GPU;
    config.max_size = DEFAULT_MAX_SIZE;
    config.sample_rate = DEFAULT_SAMPLE_RATE;
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings);
         setting++) {
        const char *value = variable(setting->name);
        config.wanted |= value != NULL;
        if (value && !setting->read(&config, value)) {
            append(config.error, sizeof config.error, " (in %s)", setting->name);
            config.trigger_count = 0;
            return;
        }
    }
    if (config.wanted) {
        apply_defaults();
        config.valid = true;
    }
}

bool cushim_check_variable(const char *name, const char *value, char *error)
{
    struct config trial = {0};
    bool valid = true;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcmp(name, settings[i].name) == 0) {
            valid = settings[i].read(&trial, value);
        }
    }
    memcpy(error, trial.error, ERROR_BYTES);
    for (unsigned i = 0; i < trial.trigger_count; i++) {
        trigger_free(&trial.triggers[i]);
    }
    free(trial.output);
    free(trial.ranks);
    free(trial.plugin);
    return valid;
}

void config_list_measures(char *list)
{
    *list = '\0';
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        if (config.measure >> i & 1) {
            append(list, MEASURE_LIST_BYTES, "%s%s", *list ? "," : "", measures[i]);
        }
    }
}

uint32_t config_triggers_naming(const char *symbol)
{
    uint32_t set = 0;
    EACH_TRIGGER (trigger, config.of_kind[TRIGGER_CALL]) {
        if (cushim_names_entry_point(trigger->pattern, symbol)) {
            set |= UINT32_C(1) << (trigger - config.triggers);
        }
    }
    return set;
}

long config_rank(void)
{
    /* The innermost launcher first: torchrun's workers inherit Slurm's variables. */
    static const char *const names[] = {
        "RANK",      "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK",
        "PMIX_RANK", "SLURM_PROCID",         "LOCAL_RANK",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = variable(names[i]);
        char *end = NULL;
        long rank = value ? strtol(value, &end, 10) : -1;
        if (rank >= 0 && rank <= INT_MAX && !*end) {
            return rank;
        }
    }
    return -1;
}

bool config_chooses_rank(long rank)
{
    return !config.ranks || list_has_rank(config.ranks, rank < 0 ? 0 : rank) == 1;
}

bool config_output(long rank, char *path)
{
    char expanded[PATH_MAX] = "";
    *path = '\0';
    return expand(config.output ? config.output : DEFAULT_OUTPUT, rank, expanded) &&
           (*expanded == '/' || !config.folder || append(path, PATH_MAX, "%s/", config.folder)) &&
           append(path, PATH_MAX, "%s", expanded);
}
