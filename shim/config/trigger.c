#include "config/trigger.h"

#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/typed.h"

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

/* Only signals that have no other job: taking SIGTERM or SIGSEGV would change how a program ends.
 */
static bool parse_signal(const char *text, int *number)
{
    static const struct {
        const char *name;
        int number;
    } names[] = {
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
        if (value == (uint64_t)names[i].number || is_word(text, strlen(text), names[i].name)) {
            *number = names[i].number;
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
    if (digits[strspn(digits, DIGITS)] && !parse_count(digits, &(uint64_t){0})) {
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
    char *argument = trigger->pattern;
    const char *problem = NULL;
    switch (trigger->kind) {
    case TRIGGER_SLOW_STEP:
        return parse_factor(argument, &trigger->thousandths) && trigger->thousandths > 1000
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
    while (kind < TRIGGER_KINDS && !is_word(text, length, trigger_forms[kind].word)) {
        kind++;
    }
    return kind;
}

bool trigger_begins(const char *text)
{
    return kind_of(text, ":,;") != TRIGGER_KINDS;
}

static size_t distance(const char *known, const char *text)
{
    return edits_between(known, text, strcspn(text, ":= "));
}

static void explain_unknown(const char *text, char *error)
{
    const struct trigger_form *nearest = trigger_forms;
    for (const struct trigger_form *form = trigger_forms; form < trigger_forms + TRIGGER_KINDS;
         form++) {
        nearest = distance(form->word, text) < distance(nearest->word, text) ? form : nearest;
    }
    append(error, ERROR_BYTES, "unknown trigger '%s'. ", text);
    const char *rest = text + strcspn(text, ":= ");
    if (!parse_count(text, &(uint64_t){0}) && parse_duration(text, &(uint64_t){0})) {
        append(error, ERROR_BYTES, "Did you mean 'time:%s'? ", text);
    } else if (distance(nearest->word, text) <= 2) {
        bool has_argument = nearest->example && *rest;
        append(error, ERROR_BYTES, "Did you mean '%s%s%s'? ", nearest->word,
               has_argument ? ":" : "", has_argument ? rest + 1 : "");
    }
    append(error, ERROR_BYTES, "The triggers are");
    for (const struct trigger_form *form = trigger_forms; form < trigger_forms + TRIGGER_KINDS;
         form++) {
        append(error, ERROR_BYTES, "%s %s%s", form == trigger_forms ? "" : ",", form->word,
               form->example ? ":..." : "");
    }
}

/* Spells a trigger as the help does, which is how recordings and reports have it. */
static bool respell(const char *typed, char *text, size_t size)
{
    enum trigger_kind kind = kind_of(typed, ":");
    if (kind == TRIGGER_KINDS) {
        return append(text, size, "%s", typed);
    }
    const char *colon = strchr(typed, ':');
    const char *argument = colon ? colon + 1 + strspn(colon + 1, BLANKS) : "";
    char prefix[PATH_MAX] = "";
    if (kind == TRIGGER_FILE) {
        argument = split_home(argument, prefix);
    } else if (kind == TRIGGER_KERNEL && strncasecmp(argument, "regex:", strlen("regex:")) == 0) {
        append(prefix, sizeof prefix, "regex:");
        argument += strlen("regex:");
    }
    /* A space at the end of a pattern may be meant. */
    const char *padding = kind == TRIGGER_KERNEL || kind == TRIGGER_NVTX ? "\r" : BLANKS;
    size_t length = strlen(argument);
    while (length && strchr(padding, argument[length - 1])) {
        length--;
    }
    return append(text, size, "%s%s%s%.*s", trigger_forms[kind].word, colon ? ":" : "", prefix,
                  (int)length, argument);
}

bool trigger_parse(struct trigger *trigger, const char *typed, bool stops, char *error)
{
    char text[MAX_TRIGGER_BYTES + 1] = "";
    bool fits = strlen(typed) <= MAX_TRIGGER_BYTES && respell(typed, text, sizeof text);
    *trigger = (struct trigger){.kind = kind_of(text, ":"), .stops = stops, .count = 1};
    *error = '\0';
    if (!fits || strchr(typed, '\n')) {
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
        append(error, ERROR_BYTES, "bad trigger '%s': %s", typed, problem);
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
