/* Finds the real driver and the vendored folder's proxies, for the program's environment. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/loader.h"
#include "config/environment.h"
#include "programs/launcher/launcher.h"

#define MAX_RUNTIMES 16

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

/* Fills a list of zeroes. */
static void find_runtimes(const char *lib, const char **runtimes)
{
    char *folder = text_of("%s/runtime", lib);
    DIR *files = opendir(folder);
    size_t count = 0;
    for (const struct dirent *file; files && count < MAX_RUNTIMES && (file = readdir(files));) {
        if (starts_with(file->d_name, "libcushim-runtime")) {
            runtimes[count++] = text_of("%s/%s", folder, file->d_name);
        }
    }
    if (files) {
        closedir(files);
    }
    free(folder);
    static char real[PATH_MAX];
    if (cushim_needs_runtime(&own_variables) && find_chosen("CUSHIM_REAL_LIBCUDART", real)) {
        runtimes[count] = real;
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
    static const char *runtimes[MAX_RUNTIMES + 2];
    find_runtimes(folder, runtimes);
    char problem[ERROR_BYTES];
    enum readiness readiness = cushim_prepare_environment(
        &own_variables, &(struct cushim_libraries){folder, driver, runtimes, link_to}, problem);
    if (readiness == NOT_READY) {
        give_up(1, "%s", problem);
    } else if (readiness != READY) {
        tell_user("%s", problem);
    }
    return true;
}
