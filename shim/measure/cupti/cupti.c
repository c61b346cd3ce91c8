#include "measure/cupti/cupti.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/loader.h"
#include "dispatch/bind.h"
#include "state/event.h"

/* To look for by name. Later ones come with the program, or through CUSHIM_CUPTI. */
#define NEWEST_MAJOR 20

struct cupti cupti;
struct extent cupti_code;

struct names {
    char texts[NEWEST_MAJOR][24];
    const char *list[NEWEST_MAJOR];
};

/* The names of every CUPTI up to this major, the newest first: an older one may not know the GPU.
 */
static const char *const *names_up_to(int major, struct names *names)
{
    *names = (struct names){0};
    for (size_t i = 0; major >= 11; major--, i++) {
        snprintf(names->texts[i], sizeof names->texts[i], "libcupti.so.%d%s", major,
                 major == 11 ? ".8" : "");
        names->list[i] = names->texts[i];
    }
    return names->list;
}

static bool find_in(const char *folder, size_t length, const char *const *names, char *path)
{
    /* Where wheels, conda and toolkits put CUPTI, seen from where they put libcudart. */
    static const char *const places[] = {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64",
                                         "/../../../extras/CUPTI/lib64"};
    for (; *names; names++) {
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            snprintf(path, PATH_MAX, "%.*s%s/%s", (int)length, folder, places[i], *names);
            if (cushim_is_real_library(path)) {
                return true;
            }
        }
    }
    return false;
}

static bool find_in_list(const char *folders, const char *const *names, char *path)
{
    for (; folders && *folders; folders += strspn(folders, ":")) {
        size_t length = strcspn(folders, ":");
        if (length && find_in(folders, length, names, path)) {
            return true;
        }
        folders += length;
    }
    return false;
}

/* Where `cushim vendor --with-cupti` puts it. */
static bool find_vendored(const char *const *names, char *path)
{
    Dl_info core = {.dli_fname = ""};
    dladdr((void *)find_vendored, &core);
    char folder[PATH_MAX] = "";
    append(folder, sizeof folder, "%.*scupti", (int)(file_name(core.dli_fname) - core.dli_fname),
           core.dli_fname);
    return find_in(folder, strlen(folder), names, path);
}

static bool find_up_to(int major, char *path)
{
    struct names storage;
    const char *const *names = names_up_to(major < NEWEST_MAJOR ? major : NEWEST_MAJOR, &storage);
    char folder[PATH_MAX];
    for (unsigned skip = 0; loader_find_loaded("libcudart", skip, folder); skip++) {
        if (find_in(folder, (size_t)(file_name(folder) - folder), names, path)) {
            return true;
        }
    }
    const char *toolkit = variable("CUDA_HOME") ? variable("CUDA_HOME") : "/usr/local/cuda";
    snprintf(folder, sizeof folder, "%s/lib64", toolkit);
    return (*names && cushim_find_library(names, path)) ||
           find_in_list(variable("CUSHIM_CUPTI_FOLDERS"), names, path) ||
           find_vendored(names, path) || find_in_list(folder, names, path);
}

bool cushim_find_cupti(int driver_version, char *path)
{
    /* A second copy beside the program's own would fight it for the driver's callbacks. */
    if (loader_find_loaded("libcupti.so", 0, path) || loader_find_loaded("libcupti-", 0, path)) {
        return true;
    }
    if (variable("CUSHIM_CUPTI")) {
        snprintf(path, PATH_MAX, "%s", variable("CUSHIM_CUPTI"));
        return true;
    }
    /* One that is too new is still worth finding, to say so. */
    return find_up_to(driver_version / 1000, path) || find_up_to(NEWEST_MAJOR, path);
}

/* Returns the name of a function that the library lacks, or NULL. */
static const char *bind_functions(void *library)
{
#define FUNCTION(name)                                                                             \
    {                                                                                              \
        "cupti" #name, (void **)&cupti.name                                                        \
    }
    const struct {
        const char *name;
        void **address;
    } functions[] = {
        FUNCTION(GetVersion),
        FUNCTION(GetResultString),
        FUNCTION(GetTimestamp),
        FUNCTION(Subscribe),
        FUNCTION(Unsubscribe),
        FUNCTION(GetCallbackName),
        FUNCTION(EnableCallback),
        FUNCTION(ActivityRegisterCallbacks),
        FUNCTION(ActivityRegisterTimestampCallback),
        FUNCTION(ActivityEnable),
        FUNCTION(ActivityDisable),
        FUNCTION(ActivityFlushAll),
        FUNCTION(ActivityGetNextRecord),
        FUNCTION(ActivityGetNumDroppedRecords),
        FUNCTION(Finalize),
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        *functions[i].address = dlsym(library, functions[i].name);
        if (!*functions[i].address) {
            dlerror();
            return functions[i].name;
        }
    }
    return NULL;
}

/* CUPTI counted its versions one by one until CUDA 13, with 11.8 as 18. */
static int major_of(uint32_t version)
{
    return version >= 130000 ? (int)(version / 10000) : version > 18 ? 12 : 11;
}

/* CUDA 13 dropped the GPUs before Turing, which its driver still runs. */
static bool is_dropped_by_13(void)
{
    enum { MAJOR = 75, MINOR = 76 }; /* attributes: the compute capability */
    int device = 0;
    int major = 0;
    int minor = 0;
    return driver.get_device(&device) == 0 && driver.get_attribute(&major, MAJOR, device) == 0 &&
           driver.get_attribute(&minor, MINOR, device) == 0 && 10 * major + minor < 75;
}

static bool load(const char *path, const char *cure)
{
    void *library = dlopen(path, RTLD_LAZY);
    if (!library) {
        warn("cupti", "CUPTI does not load: %s. " NO_TIMES " %s", dlerror(), cure);
        return false;
    }
    const char *missing = bind_functions(library);
    if (missing || cupti.GetVersion(&cupti.version) != 0) {
        warn("cupti", "%s is not CUPTI 11.8 or later: %s fails. " NO_TIMES " %s", path,
             missing ? missing : "cuptiGetVersion", cure);
        return false;
    }
    if (cupti.version < 18) {
        warn("cupti", "%s is older than CUPTI 11.8. " NO_TIMES " %s", path, cure);
        return false;
    }
    int major = major_of(cupti.version);
    if (driver.version && major > driver.version / 1000) {
        warn("cupti",
             "CUPTI %d at %s needs a driver for CUDA %d; this one is for %d.%d. " NO_TIMES " %s",
             major, path, major, driver.version / 1000, driver.version % 1000 / 10, cure);
        return false;
    }
    if (major >= 13 && is_dropped_by_13()) {
        warn("cupti",
             "CUPTI %d at %s does not support GPUs before Turing, such as this one. " NO_TIMES
             " %s",
             major, path, cure);
        return false;
    }
    extent_measure(&cupti_code, library);
    char whole[PATH_MAX];
    const char *resolved = copy_text(realpath(path, whole));
    cupti.path = resolved ? resolved : loader_map(library)->l_name;
    cupti.library = library;
    return true;
}

bool cupti_load(void)
{
    if (cupti.library) {
        return true;
    }
    char cure[128];
    int major = driver.version ? driver.version / 1000 : NEWEST_MAJOR;
    major = major >= 13 && is_dropped_by_13() ? 12 : major;
    snprintf(cure, sizeof cure, "Install %s, or set CUSHIM_CUPTI to a libcupti.so.",
             major >= 13   ? "cushim[cu13]"
             : major == 12 ? "cushim[cu12]"
                           : "nvidia-cuda-cupti-cu11");
    char path[PATH_MAX];
    if (!cushim_find_cupti(major * 1000, path)) {
        warn("cupti",
             "no CUPTI was found in the program, on the library path or in a toolkit. %s %s",
             NO_TIMES, cure);
        return false;
    }
    return load(path, cure);
}

static const char *result_name(int result)
{
    const char *name = NULL;
    return cupti.GetResultString(result, &name) == 0 && name ? name : "unknown to CUPTI";
}

static const char *cure_for(int result)
{
    switch (result) {
    case 35: /* INSUFFICIENT_PRIVILEGES */
    case 40:
        return "The driver keeps profiling from this user; ask its administrator to allow it.";
    case 2:  /* INVALID_DEVICE */
    case 15: /* NOT_INITIALIZED */
        return "This CUPTI may be too old for the GPU or too new for the driver; see `cushim "
               "doctor`.";
    default:
        return "`cushim doctor` checks whether CUPTI and the driver fit together.";
    }
}

bool cupti_succeeded(int result, const char *function, const char *consequence)
{
    if (result) {
        warn("cupti", "%s failed with error %d (%s) in %s. %s %s", function, result,
             result_name(result), cupti.path, consequence, cure_for(result));
    }
    return !result;
}
