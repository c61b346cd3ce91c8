#include "config/trigger.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/sys.h"

#define DIGITS "0123456789"
#define LARGEST (UINT64_C(1) << 62)

const struct trigger_form trigger_forms[TRIGGER_KINDS] = {
    [TRIGGER_CONTEXT] = {"context", "", NULL, "the first context is made", NULL},
    [TRIGGER_LAUNCH] = {"launch", ":N", "launch:100", "before the Nth launch", "after N launches"},
    [TRIGGER_KERNEL] = {"kernel", ":PATTERN[:N]",
                        "kernel:gemm, kernel:*gemm*:5 or kernel:regex:^flash",
                        "before the Nth matching launch", "after it"},
    [TRIGGER_CALL] = {"call", ":NAME[:N]", "call:cudaMalloc or call:cuStreamSynchronize:10",
                      "before the Nth such call", "after it"},
    [TRIGGER_TIME] = {"time", ":30s", "time:30s, time:500ms, time:1.5m or time:2h",
                      "after that long", "after that long"},
    [TRIGGER_NVTX] = {"nvtx", ":NAME[@DOMAIN]", "nvtx:step or nvtx:step@domain", "the range opens",
                      "the range closes"},
    [TRIGGER_PROFILER] = {"profiler", "", NULL, "cudaProfilerStart", "cudaProfilerStop"},
    [TRIGGER_SIGNAL] = {"signal", ":USR2", "signal:USR1, signal:USR2 or signal:RTMIN+3",
                        "that signal comes", "that signal comes"},
    [TRIGGER_FILE] = {"file", ":PATH", "file:/tmp/measure", "the file appears or changes",
                      "the file appears or changes"},
    [TRIGGER_MANUAL] = {"manual", "", NULL, "`cushim start`", "`cushim stop`"},
    [TRIGGER_STEADY] = {"steady", "", NULL, "the main loop has warmed up", NULL},
    [TRIGGER_STEP] = {"step", ":N", "step:5", "step N begins", "after N steps"},
    [TRIGGER_SLOW_STEP] = {"slow-step", ":1.5x", "slow-step:1.5x", "a step took that much longer",
                           NULL},
    [TRIGGER_EXIT] = {"exit", "", NULL, NULL, "the process ends"},
};

struct unit {
    const char *name;
    uint64_t factor;
};

/* Not strtod, which follows the program's locale. */
static bool parse_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    size_t whole = strspn(text, DIGITS);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *end = text + whole + (decimals ? decimals + 1 : 0);
    if (whole + decimals == 0 || whole + decimals > 19) {
        return false;
    }
    unsigned __int128 value = 0;
    for (const char *digit = text; digit < end; digit++) {
        value = *digit == '.' ? value : value * 10 + (unsigned)(*digit - '0');
    }
    while (units->name && strcasecmp(end, units->name) != 0) {
        units++;
    }
    value *= units->factor;
    while (decimals--) {
        value /= 10;
    }
    *result = (uint64_t)value;
    return units->name && value <= LARGEST;
}

bool parse_count(const char *text, uint64_t *count)
{
    static const struct unit none[] = {{"", 1}, {NULL, 0}};
    return !strchr(text, '.') && parse_quantity(text, none, count) && *count > 0;
}

bool parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"", SECOND},       {"us", MICROSECOND},  {"ms", MILLISECOND},  {"s", SECOND},
        {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {NULL, 0},
    };
    return parse_quantity(text, units, nanoseconds);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},
        {"B", 1},
        {"K", 1 << 10},
        {"KiB", 1 << 10},
        {"KB", 1000},
        {"M", 1 << 20},
        {"MiB", 1 << 20},
        {"MB", 1000000},
        {"G", 1 << 30},
        {"GiB", 1 << 30},
        {"GB", 1000000000},
        {"T", 1UL << 40},
        {"TiB", 1UL << 40},
        {"TB", 1000000000000},
        {NULL, 0},
    };
    return parse_quantity(text, units, bytes);
}

/* Only signals that have no other job: taking SIGTERM or SIGSEGV would change how a program ends.
 */
static bool parse_signal(const char *text, int *number)
{
    static const struct unit names[] = {
        {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP}, {"URG", SIGURG}, {"PWR", SIGPWR},
    };
    uint64_t value = 0;
    text += strncasecmp(text, "SIG", 3) == 0 ? 3 : 0;
    if (strncasecmp(text, "RTMIN", 5) == 0) {
        bool valid = !text[5] || (text[5] == '+' && parse_count(text + 6, &value));
        value = valid ? value + (uint64_t)SIGRTMIN : 0;
    } else if (!parse_count(text, &value)) {
        value = 0;
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (value == names[i].factor || strcasecmp(text, names[i].name) == 0) {
            *number = (int)names[i].factor;
            return true;
        }
    }
    *number = (int)value;
    return value >= (uint64_t)SIGRTMIN && value <= (uint64_t)SIGRTMAX;
}

/* Cuts off a final ":N". The colons of a C++ name are not one. */
static const char *take_count(struct trigger *trigger)
{
    char *colon = strrchr(trigger->pattern, ':');
    if (!colon || (colon > trigger->pattern && colon[-1] == ':')) {
        return NULL;
    }
    const char *digits = colon + 1 + (colon[1] == '-');
    if (digits[strspn(digits, DIGITS)]) {
        return NULL;
    }
    *colon = '\0';
    return parse_count(colon + 1, &trigger->count) ? NULL : "its count must be 1 or more";
}

static const char *compile(struct trigger *trigger, const char *expression, char *problem)
{
    /* POSIX's extended syntax, and the \d that people bring from ncu and Python. */
    char posix[3 * MAX_TRIGGER_BYTES] = "";
    bool in_set = false;
    for (const char *at = expression; *at; at++) {
        if (at[0] == '\\' && at[1] == 'd') {
            append(posix, sizeof posix, in_set ? "0-9" : "[0-9]");
            at++;
        } else if (at[0] == '\\' && at[1]) {
            append(posix, sizeof posix, "\\%c", *++at);
        } else {
            in_set = *at == '[' || (in_set && *at != ']');
            append(posix, sizeof posix, "%c", *at);
        }
    }
    regex_t *regex = *posix ? malloc(sizeof *regex) : NULL;
    if (!regex) {
        return "its regular expression is empty";
    }
    int error = regcomp(regex, posix, REG_EXTENDED | REG_NOSUB);
    if (error) {
        regerror(error, regex, problem, MAX_TRIGGER_BYTES);
        free(regex);
        return problem;
    }
    trigger->regex = regex;
    return NULL;
}

/* Returns what is wrong with the argument, or NULL. `scratch` may hold the answer. */
static const char *parse_argument(struct trigger *trigger, char *scratch)
{
    static const struct unit factors[] = {{"x", 1000}, {"", 1000}, {NULL, 0}};
    char *argument = trigger->pattern;
    const char *problem = NULL;
    switch (trigger->kind) {
    case TRIGGER_SLOW_STEP:
        return parse_quantity(argument, factors, &trigger->thousandths) &&
                       trigger->thousandths > 1000
                   ? NULL
                   : "it needs a factor above 1";
    case TRIGGER_STEP:
    case TRIGGER_LAUNCH:
        return parse_count(argument, &trigger->count) ? NULL : "it needs a whole number from 1";
    case TRIGGER_TIME:
        if (!parse_duration(argument, &trigger->duration)) {
            return "it needs a duration";
        }
        return trigger->stops && !trigger->duration ? "a window needs more than no time" : NULL;
    case TRIGGER_SIGNAL:
        return parse_signal(argument, &trigger->signal)
                   ? NULL
                   : "its signal must be USR1, USR2, HUP, URG, PWR or a real-time one";
    case TRIGGER_KERNEL:
        problem = take_count(trigger);
        if (!problem && starts_with(argument, "regex:")) {
            problem = compile(trigger, argument + strlen("regex:"), scratch);
        } else if (!problem && strcmp(trigger->text, "kernel:regex:") == 0) {
            problem = "its regular expression is empty";
        }
        break;
    case TRIGGER_CALL:
        problem = take_count(trigger);
        if (!problem && strpbrk(argument, ": ")) {
            problem = "only a count may follow the entry point";
        }
        break;
    case TRIGGER_NVTX:
        trigger->domain = strrchr(argument, '@');
        if (trigger->domain) {
            *trigger->domain++ = '\0';
            problem = *trigger->domain ? NULL : "its domain is empty";
        }
        break;
    default:
        break;
    }
    return problem || *argument ? problem : "something must follow the colon";
}

static enum trigger_kind kind_of(const char *text, const char *ends)
{
    size_t length = strcspn(text, ends);
    enum trigger_kind kind = 0;
    while (kind < TRIGGER_KINDS && (strlen(trigger_forms[kind].word) != length ||
                                    !starts_with(text, trigger_forms[kind].word))) {
        kind++;
    }
    return kind;
}

bool trigger_begins(const char *text)
{
    return kind_of(text, ":,;") != TRIGGER_KINDS;
}

/* Edits between a word that we know and the user's first word. */
static size_t distance(const char *known, const char *text)
{
    size_t row[16];
    size_t length = strlen(known);
    for (size_t i = 0; i <= length; i++) {
        row[i] = i;
    }
    for (; *text && !strchr(":= ", *text); text++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t best = diagonal + (known[i - 1] != (*text | ' '));
            best = row[i] + 1 < best ? row[i] + 1 : best;
            diagonal = row[i];
            row[i] = row[i - 1] + 1 < best ? row[i - 1] + 1 : best;
        }
    }
    return row[length];
}

static void explain_unknown(const char *text, char *error)
{
    const struct trigger_form *nearest = trigger_forms;
    for (const struct trigger_form *form = trigger_forms; form < trigger_forms + TRIGGER_KINDS;
         form++) {
        nearest = distance(form->word, text) < distance(nearest->word, text) ? form : nearest;
    }
    append(error, ERROR_BYTES, "unknown trigger '%s'. ", text);
    if (distance(nearest->word, text) <= 2) {
        append(error, ERROR_BYTES, "Did you mean '%s%s'? ", nearest->word,
               nearest->example ? text + strcspn(text, ":") : "");
    }
    append(error, ERROR_BYTES, "The triggers are");
    for (const struct trigger_form *form = trigger_forms; form < trigger_forms + TRIGGER_KINDS;
         form++) {
        append(error, ERROR_BYTES, "%s %s%s", form == trigger_forms ? "" : ",", form->word,
               form->example ? ":..." : "");
    }
}

bool trigger_parse(struct trigger *trigger, const char *text, bool stops, char *error)
{
    *trigger = (struct trigger){.kind = kind_of(text, ":"), .stops = stops, .count = 1};
    *error = '\0';
    if (strlen(text) > MAX_TRIGGER_BYTES || strchr(text, '\n')) {
        append(error, ERROR_BYTES, "a trigger must be one line of at most %d bytes",
               MAX_TRIGGER_BYTES);
        return false;
    }
    if (trigger->kind == TRIGGER_KINDS) {
        explain_unknown(text, error);
        return false;
    }
    const struct trigger_form *form = &trigger_forms[trigger->kind];
    const char *colon = strchr(text, ':');
    char scratch[MAX_TRIGGER_BYTES];
    const char *problem = NULL;
    trigger->text = copy_text(text);
    trigger->pattern = copy_text(colon ? colon + 1 : "");
    if (!trigger->text || !trigger->pattern) {
        problem = "there is no memory left";
    } else if (!(stops ? form->as_stop : form->as_start)) {
        problem = stops ? "it can only start a window" : "it can only stop a window";
    } else if (form->example) {
        problem = parse_argument(trigger, scratch);
    } else if (colon) {
        problem = "nothing may follow it";
    }
    if (problem) {
        append(error, ERROR_BYTES, "bad trigger '%s': %s", text, problem);
        if (form->example) {
            append(error, ERROR_BYTES, ". Write it like %s", form->example);
        }
        trigger_free(trigger);
    }
    return !problem;
}

void trigger_free(struct trigger *trigger)
{
    if (trigger->regex) {
        regfree(trigger->regex);
    }
    free(trigger->regex);
    free(trigger->text);
    free(trigger->pattern);
    *trigger = (struct trigger){0};
}

bool cushim_check_trigger(const char *text, bool stops, char *detail)
{
    struct trigger trigger;
    if (!trigger_parse(&trigger, text, stops, detail)) {
        return false;
    }
    if (trigger.kind == TRIGGER_CALL) {
        append(detail, ERROR_BYTES, "%s", trigger.pattern);
    } else if (trigger.kind == TRIGGER_SIGNAL) {
        append(detail, ERROR_BYTES, "%d", trigger.signal);
    }
    trigger_free(&trigger);
    return true;
}

bool trigger_matches_kernel(const struct trigger *trigger, const char *name)
{
    if (trigger->regex) {
        return regexec(trigger->regex, name, 0, NULL, 0) == 0;
    }
    /* The substring first: a C++ name has stars and brackets of its own. */
    return strstr(name, trigger->pattern) || fnmatch(trigger->pattern, name, 0) == 0;
}

bool trigger_matches_range(const struct trigger *trigger, const char *name, const char *domain)
{
    return (!trigger->domain || strcmp(trigger->domain, domain ? domain : "default") == 0) &&
           (strcmp(trigger->pattern, name) == 0 || fnmatch(trigger->pattern, name, 0) == 0);
}

bool trigger_names_runtime_call(const struct trigger *trigger)
{
    return trigger->kind == TRIGGER_CALL &&
           starts_with(trigger->pattern + strspn(trigger->pattern, "_"), "cuda");
}

/* A name stands for all of its trigger_forms: cuMemcpyHtoD for cuMemcpyHtoD_v2_ptds too. */
bool cushim_names_entry_point(const char *name, const char *symbol)
{
    name += strspn(name, "_");
    symbol += strspn(symbol, "_");
    if (!starts_with(symbol, name)) {
        return false;
    }
    const char *form = symbol + strlen(name);
    if (starts_with(form, "_v")) {
        form += 2 + strspn(form + 2, DIGITS);
    }
    return !*form || strcmp(form, "_ptsz") == 0 || strcmp(form, "_ptds") == 0;
}
