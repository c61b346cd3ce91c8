#include "main/settings.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "config/options.h"
#include "config/ranks.h"
#include "config/recovery.h"
#include "config/spelling.h"
#include "dispatch/bind.h"
#include "state/event.h"
#include "state/process.h"

static enum recovery recovery;
static char misspelt[ERROR_BYTES];

void settings_read(void)
{
    /* Our sampler drops the variables on purpose, so that a proxy there only forwards. */
    if (strcmp(program_invocation_short_name, "cushim-sampler") != 0) {
        recovery = recover_variables();
    }
    options_read(&config, variable);
    /* `wrap` and `cushim-run` have said it once for the whole job. */
    bool has_misspelt = !variable("CUSHIM_JOB") && cushim_find_misspelt(misspelt);
    if (!config.wanted && (has_misspelt || recovery == LOST)) {
        config.wanted = true;
        append(config.error, sizeof config.error, "%s",
               has_misspelt ? misspelt
                            : "this process was started without its job's CUSHIM_* variables. "
                              "Have its parent pass them on");
    }
}

void settings_warn(void)
{
    if (*misspelt) {
        warn("misspelt", "%s. It has no effect.", misspelt);
    }
    if (recovery == RECOVERED && !variable("NVTX_INJECTION64_PATH")) {
        warn("trimmed",
             "this process was started with a trimmed environment. It is measured, but its NVTX "
             "ranges%s are not seen. Have its parent pass on all of its own variables.",
             config.measure & MEASURE_CALLS && !variable("LD_PRELOAD") ? " and runtime calls" : "");
    }
}

/* Not through the loader, whose lock another thread may hold while it waits for us. */
static int count_gpus(void)
{
    int count = 0;
    for (unsigned i = 0; driver.proxy && i < driver.proxy->count; i++) {
        const struct cushim_entry *entry = &driver.proxy->entries[i];
        if (strcmp(entry->name, "cuDeviceGetCount") == 0) {
            ((int (*)(int *))entry->real)(&count);
        }
    }
    return count;
}

bool settings_take_rank(void)
{
    struct rank rank = ranks_find(count_gpus());
    process_rank = rank.number;
    if (rank.assumed_per_host && rank.local == 0) {
        warn("rank",
             "ranks on this host are counted from %ld, as if each host ran %ld processes, one for "
             "each GPU. Set LOCAL_WORLD_SIZE to the true number.",
             rank.number, rank.assumed_per_host);
    }
    if (config_chooses_rank(rank.number)) {
        return true;
    }
    char text[32] = "";
    append(text, sizeof text, "%ld", rank.number);
    note_milestone_with("other-rank", text);
    return false;
}

void settings_note_output(void)
{
    static char text[PATH_MAX + 64];
    append(text, sizeof text - PATH_MAX, "%s ", config.job);
    if (config_output(process_rank, text + strlen(text))) {
        note_milestone_with("recording", text);
    }
}
