#include "config/config.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sys.h"

#define DEFAULT_OUTPUT "cushim-recording"

struct config config;

/* 1 if the list has this rank, 0 if not, -1 if it is no list. */
int config_list_has_rank(const char *list, long rank)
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

bool config_expand(const char *pattern, long rank, char *path)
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
    return !config.ranks || config_list_has_rank(config.ranks, rank < 0 ? 0 : rank) == 1;
}

bool config_output(long rank, char *path)
{
    char expanded[PATH_MAX] = "";
    *path = '\0';
    return config_expand(config.output ? config.output : DEFAULT_OUTPUT, rank, expanded) &&
           (*expanded == '/' || !config.folder || append(path, PATH_MAX, "%s/", config.folder)) &&
           append(path, PATH_MAX, "%s", expanded);
}
