/* What `measuring_environment` in environment.py gives a program, for a vendored folder. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/loader.h"
#include "config/config.h"
#include "programs/launcher/launcher.h"

#define NO_FOLDER "Set TMPDIR to a folder that you can write to."

enum side { BEFORE, AFTER };

static void extend(const char *name, enum side side, const char *entry)
{
    /* An empty entry would put the working folder on the path. */
    const char *given = variable(name);
    char *value = !given           ? text_of("%s", entry)
                  : side == BEFORE ? text_of("%s:%s", entry, given)
                                   : text_of("%s:%s", given, entry);
    setenv(name, value, 1);
    free(value);
}

static char *for_loader(const char *path)
{
    char *usable = fits_loader(path) ? text_of("%s", path) : link_to(path, "link");
    if (!usable) {
        give_up(1, "the loader cannot take the path %s, and no link to it can be made. " NO_FOLDER,
                path);
    }
    return usable;
}

/* Whether a trigger begins so, followed by any underscores and then by `rest`. */
static bool has_trigger(const char *kind, const char *rest)
{
    const char *lists[] = {variable("CUSHIM_START"), variable("CUSHIM_STOP")};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        bool in_lines = lists[i] && strchr(lists[i], '\n');
        for (const char *at = lists[i]; at && *at; at += *at != '\0') {
            at += strspn(at, " \n");
            const char *detail = starts_with(at, kind) ? at + strlen(kind) : NULL;
            if (detail && starts_with(detail + strspn(detail, "_"), rest)) {
                return true;
            }
            at += cushim_first_trigger_length(at, in_lines);
        }
    }
    return false;
}

/* The real library that a variable names. If it names none, the proxy says so. */
static bool find_chosen(const char *name, char *path)
{
    return variable(name) && realpath(variable(name), path) && cushim_is_real_library(path) &&
           setenv(name, path, 1) == 0;
}

static bool find_driver(char *path)
{
    char found[PATH_MAX];
    return find_chosen("CUSHIM_REAL_LIBCUDA", path) ||
           (cushim_find_library((const char *[]){"libcuda.so.1", NULL}, found) &&
            realpath(found, path));
}

static void let_names_fall_through(const char *driver)
{
    char *link = link_to(driver, "libcushim-driver.so");
    if (link) {
        *strrchr(link, '/') = '\0';
        extend("LD_LIBRARY_PATH", BEFORE, link);
    } else {
        tell_user("entry points that are newer than the proxy will not be found, since no link to "
                  "the driver can be made. " NO_FOLDER);
    }
    free(link);
}

static void preload_runtimes(const char *lib)
{
    char *folder = text_of("%s/runtime", lib);
    DIR *files = opendir(folder);
    for (const struct dirent *file; files && (file = readdir(files));) {
        if (starts_with(file->d_name, "libcushim-runtime")) {
            char *path = text_of("%s/%s", folder, file->d_name);
            extend("LD_PRELOAD", AFTER, path);
            free(path);
        }
    }
    if (files) {
        closedir(files);
    }
    free(folder);
    char runtime[PATH_MAX];
    if (find_chosen("CUSHIM_REAL_LIBCUDART", runtime)) {
        char *usable = for_loader(runtime);
        extend("LD_PRELOAD", AFTER, usable);
        free(usable);
    }
    /* AddressSanitizer refuses to run behind any preloaded library. */
    extend("ASAN_OPTIONS", BEFORE, "verify_asan_link_order=0");
}

static void take_nvtx(const char *core)
{
    /* NVTX serves one tool. Another keeps it, unless our triggers need it. */
    const char *tool = variable("NVTX_INJECTION64_PATH");
    if (!tool || strcmp(file_name(tool), file_name(core)) == 0 || has_trigger("nvtx:", "")) {
        setenv("NVTX_INJECTION64_PATH", core, 1);
    }
}

bool prepare_libraries(void)
{
    char driver[PATH_MAX];
    if (!find_driver(driver)) {
        return false;
    }
    /* Not where our libcushim.so came from, which may be another copy on LD_LIBRARY_PATH. */
    char folder[PATH_MAX];
    if (!realpath((const char *)getauxval(AT_EXECFN), folder)) {
        give_up(1, "cannot tell where cushim-launcher is. Run it by its path.");
    }
    *strrchr(folder, '/') = '\0';
    char *core = text_of("%s/libcushim.so", folder);
    take_nvtx(core);
    free(core);
    char *lib = for_loader(folder);
    extend("LD_LIBRARY_PATH", BEFORE, lib);
    let_names_fall_through(driver);
    const char *measures = variable("CUSHIM_MEASURE");
    if ((measures && strstr(measures, "calls")) || has_trigger("call:", "cuda")) {
        preload_runtimes(lib);
    }
    free(lib);
    return true;
}
