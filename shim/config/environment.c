#include "config/environment.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define CORE "libcushim.so"
#define NO_FOLDER "Set TMPDIR to a folder that you can write to."

enum side { BEFORE, AFTER };

static void extend(const struct cushim_variables *variables, const char *name, enum side side,
                   const char *entry)
{
    /* An empty entry would put the working folder on the path. */
    const char *given = variables->get(name);
    if (!given) {
        variables->set(name, entry);
        return;
    }
    size_t size = strlen(given) + strlen(entry) + 2;
    char *both = malloc(size);
    if (both) {
        snprintf(both, size, "%s:%s", side == BEFORE ? entry : given,
                 side == BEFORE ? given : entry);
        variables->set(name, both);
    }
    free(both);
}

bool cushim_fits_loader(const char *path)
{
    return !strpbrk(path, ":;$ \t\n\r\f\v");
}

static const char *for_loader(const struct cushim_libraries *libraries, const char *path,
                              char *problem)
{
    const char *usable = cushim_fits_loader(path) ? path : libraries->link(path, "link");
    if (!usable) {
        append(problem, ERROR_BYTES,
               "the loader cannot take the path %s, and no link to it can be made. " NO_FOLDER,
               path);
    }
    return usable;
}

bool cushim_watches(const struct cushim_variables *variables)
{
    struct config options = {0};
    options_read(&options, variables->get);
    bool watches = options.watch;
    options_free(&options);
    return watches;
}

bool cushim_needs_runtime(const struct cushim_variables *variables)
{
    struct config options = {0};
    options_read(&options, variables->get);
    bool needed = options.measure & MEASURE_CALLS;
    for (unsigned i = 0; i < options.trigger_count; i++) {
        needed |= trigger_names_runtime_call(&options.triggers[i]);
    }
    options_free(&options);
    return needed;
}

/* What is `hidden` is left out of the value that getenv gives; see programs/own_preload/. */
static bool preload(const struct cushim_variables *variables,
                    const struct cushim_libraries *libraries, const char *path, bool hidden,
                    char *problem)
{
    const char *usable = for_loader(libraries, path, problem);
    if (usable) {
        extend(variables, "LD_PRELOAD", AFTER, usable);
    }
    if (usable && hidden) {
        extend(variables, "CUSHIM_PRELOADED", AFTER, usable);
    }
    return usable;
}

static bool preload_runtimes(const struct cushim_variables *variables,
                             const struct cushim_libraries *libraries, char *problem)
{
    char own[PATH_MAX] = "";
    append(own, sizeof own, "%s/runtime/libcushim-own-preload.so", libraries->folder);
    bool hidden = variables->get("LD_PRELOAD") && access(own, R_OK) == 0;
    for (const char *const *runtime = libraries->runtimes; *runtime; runtime++) {
        if (!preload(variables, libraries, *runtime, hidden, problem)) {
            return false;
        }
    }
    if (hidden && !preload(variables, libraries, own, hidden, problem)) {
        return false;
    }
    /* AddressSanitizer refuses to run behind any preloaded library. */
    extend(variables, "ASAN_OPTIONS", BEFORE, "verify_asan_link_order=0");
    return true;
}

/* NVTX serves one tool. Another keeps it, unless our triggers need it. */
static void take_nvtx(const struct cushim_variables *variables, const char *folder)
{
    struct config options = {0};
    options_read(&options, variables->get);
    const char *tool = variables->get("NVTX_INJECTION64_PATH");
    if (!tool || strcmp(file_name(tool), CORE) == 0 || options.of_kind[TRIGGER_NVTX]) {
        char core[PATH_MAX] = "";
        append(core, sizeof core, "%s/" CORE, folder);
        variables->set("NVTX_INJECTION64_PATH", core);
    }
    options_free(&options);
}

/* NCCL loads one profiler plugin, so ours takes the place of one that is named, and then loads it.
 */
static void stand_before_nccl_plugin(const struct cushim_variables *variables, const char *folder)
{
    const char *theirs = variables->get("NCCL_PROFILER_PLUGIN");
    char ours[PATH_MAX] = "";
    append(ours, sizeof ours, "%s/" NCCL_PLUGIN, folder);
    if (theirs && strcasecmp(theirs, "none") != 0 && strcasecmp(theirs, "STATIC_PLUGIN") != 0 &&
        !variables->get(THEIR_NCCL_PLUGIN) && access(ours, R_OK) == 0) {
        variables->set(THEIR_NCCL_PLUGIN, theirs);
        variables->set("NCCL_PROFILER_PLUGIN", ours);
    }
}

static void name_job(const struct cushim_variables *variables)
{
    /* It begins with our pid, by which `cushim start` finds processes that have left our tree. */
    char job[32] = "";
    append(job, sizeof job, "%d-%012" PRIx64, getpid(), random_number() >> 16);
    variables->set("CUSHIM_JOB", job);
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder)) {
        variables->set("CUSHIM_WORKING_FOLDER", folder);
    }
}

enum readiness cushim_prepare_environment(const struct cushim_variables *variables,
                                          const struct cushim_libraries *libraries, char *problem)
{
    *problem = '\0';
    const char *folder = for_loader(libraries, libraries->folder, problem);
    if (!folder) {
        return NOT_READY;
    }
    extend(variables, "LD_LIBRARY_PATH", BEFORE, folder);
    if (cushim_needs_runtime(variables) && !preload_runtimes(variables, libraries, problem)) {
        return NOT_READY;
    }
    take_nvtx(variables, libraries->folder);
    stand_before_nccl_plugin(variables, folder);
    name_job(variables);
    /* By the time it loads the proxy, the program may have a file of its own on descriptor 2. */
    if (!stderr_is_inherited()) {
        variables->set("CUSHIM_STDERR_CLOSED", "1");
    }

    /* This link shadows the empty library through which names newer than the proxy fall. */
    const char *link = libraries->link(libraries->driver, FALL_THROUGH);
    if (!link) {
        append(problem, ERROR_BYTES,
               "entry points that are newer than the proxy will not be found, since no link to "
               "the driver can be made. " NO_FOLDER);
        return READY_BUT_FOR_NEW_NAMES;
    }
    char links[PATH_MAX] = "";
    append(links, sizeof links, "%.*s", (int)(file_name(link) - link - 1), link);
    extend(variables, "LD_LIBRARY_PATH", BEFORE, links);
    return READY;
}
