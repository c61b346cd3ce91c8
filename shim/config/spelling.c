#include "config/spelling.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "config/options.h"
#include "config/typed.h"

#define PREFIX "CUSHIM_"
#define MOST_EDITS 3

/* The variables that are no option's. Those that we set for ourselves are never suggested. */
static const char *const for_users[] = {
    "CUSHIM_CACHE_DIR",    "CUSHIM_CUPTI",          "CUSHIM_CUPTI_FOLDERS", "CUSHIM_DOCTOR_TIMEOUT",
    "CUSHIM_REAL_LIBCUDA", "CUSHIM_REAL_LIBCUDART", "CUSHIM_SUMMARY",
};
static const char *const for_ourselves[] = {
    "CUSHIM_JOB",       "CUSHIM_MARKS",         "CUSHIM_NCCL_PLUGIN",
    "CUSHIM_PRELOADED", "CUSHIM_STDERR_CLOSED", "CUSHIM_WORKING_FOLDER",
};

struct search {
    const char *name;
    bool is_known;
    const char *nearest;
    size_t edits;
};

/* `spelling` is what follows the prefix in `known`, or the flag that stands for it. */
static void consider(struct search *search, const char *known, const char *spelling)
{
    const char *typed = search->name + strlen(PREFIX);
    size_t length = strlen(typed);
    size_t edits = edits_between(spelling, typed, length);
    if (edits > MOST_EDITS || 2 * edits > length) {
        size_t shared = length < strlen(spelling) ? length : strlen(spelling);
        edits = shared > 2 && strncasecmp(spelling, typed, shared) == 0 ? MOST_EDITS : SIZE_MAX;
    }
    search->is_known |= strcmp(search->name, known) == 0;
    if (edits < search->edits) {
        search->nearest = known;
        search->edits = edits;
    }
}

static struct search look_up(const char *name)
{
    struct search search = {name, starts_with(name, PREFIX "TEST_"), NULL, SIZE_MAX};
    EACH_OPTION (option) {
        consider(&search, option->variable,
                 option->read ? option->variable + strlen(PREFIX) : option->name + strlen("--"));
    }
    for (size_t i = 0; i < COUNT_OF(for_users); i++) {
        consider(&search, for_users[i], for_users[i] + strlen(PREFIX));
    }
    for (size_t i = 0; i < COUNT_OF(for_ourselves); i++) {
        search.is_known |= strcmp(name, for_ourselves[i]) == 0;
    }
    return search;
}

bool cushim_find_misspelt(char *text)
{
    *text = '\0';
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) != 0) {
            continue;
        }
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        struct search search = look_up(name);
        if (!search.is_known && variable(name)) {
            append(text, ERROR_BYTES, "%s%s", *text ? ", " : "cushim has no variable ", name);
            if (search.nearest) {
                append(text, ERROR_BYTES, " (did you mean %s?)", search.nearest);
            }
        }
    }
    return *text;
}
