/* The one parser of triggers, and their matching of names. Any thread. */
#pragma once

#include <regex.h>

#include "base/proxy.h"

#define MAX_TRIGGER_BYTES 1024
#define ERROR_BYTES 2048

enum trigger_kind {
    TRIGGER_CONTEXT,
    TRIGGER_LAUNCH,
    TRIGGER_KERNEL,
    TRIGGER_CALL,
    TRIGGER_TIME,
    TRIGGER_NVTX,
    TRIGGER_PROFILER,
    TRIGGER_SIGNAL,
    TRIGGER_FILE,
    TRIGGER_MANUAL,
    TRIGGER_STEADY,
    TRIGGER_STEP,
    TRIGGER_SLOW_STEP,
    TRIGGER_EXIT,
    TRIGGER_KINDS,
};

struct trigger_form {
    const char *word;
    const char *argument; /* This follows the word in the help. */
    const char *example;  /* NULL if it takes no argument */
    /* When it fires, for the help. It cannot be used in a role that has NULL. */
    const char *as_start;
    const char *as_stop;
};
extern const struct trigger_form trigger_forms[TRIGGER_KINDS];

struct trigger {
    enum trigger_kind kind;
    bool stops;
    char *text;        /* in the spelling of the help, with ~ expanded */
    char *pattern;     /* the kernel pattern, entry point, range or path */
    char *domain;      /* NULL for any */
    regex_t *regex;    /* NULL unless the pattern is one */
    uint64_t count;    /* it fires at this match */
    uint64_t duration; /* nanoseconds */
    /* For slow-step:, the factor on a step's usual time, in thousandths. */
    uint64_t thousandths;
    int signal;
    _Atomic uint64_t seen; /* matches since it was armed */
};

/* On failure, `error` (ERROR_BYTES) has the cause and the cure. */
bool trigger_parse(struct trigger *trigger, const char *typed, bool stops, char *error);
void trigger_free(struct trigger *trigger);
/* Whether a trigger's first word stands here. */
bool trigger_begins(const char *text);

bool trigger_matches_kernel(const struct trigger *trigger, const char *name);
bool trigger_matches_range(const struct trigger *trigger, const char *name, const char *domain);
bool trigger_names_runtime_call(const struct trigger *trigger);
CUSHIM_EXPORT bool cushim_names_entry_point(const char *name, const char *symbol);

/* For the command line. On success `detail` (ERROR_BYTES) has the entry point of a call: trigger
 * or the number of a signal: trigger; on failure, the error. */
CUSHIM_EXPORT bool cushim_check_trigger(const char *text, bool stops, char *detail);
