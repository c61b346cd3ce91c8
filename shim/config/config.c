#include "config/config.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/sys.h"
#include "config/ranks.h"

#define DEFAULT_OUTPUT "cushim-recording"

struct config config;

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

bool config_chooses_rank(long rank)
{
    return !config.ranks || ranks_list_has(config.ranks, rank < 0 ? 0 : rank) == 1;
}

bool config_output(long rank, char *path)
{
    char expanded[PATH_MAX] = "";
    *path = '\0';
    return config_expand(config.output ? config.output : DEFAULT_OUTPUT, rank, expanded) &&
           (*expanded == '/' || !config.folder || append(path, PATH_MAX, "%s/", config.folder)) &&
           append(path, PATH_MAX, "%s", expanded);
}
