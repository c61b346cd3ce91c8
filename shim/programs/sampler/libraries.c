#include "programs/sampler/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define OLD_DRIVER "the driver is too old for counters. They need one for CUDA 12."
#define CAPABILITY_MAJOR 75
#define CAPABILITY_MINOR 76

struct gpu gpu;
struct pm pm;
static char unfit[PATH_MAX + 128]; /* why the first CUPTI that we found will not do */

/* CUPTI has no way to name a GPU but its number, so the sampler always sees one GPU, as 0. */
static void show_only(const char *name)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    char chosen[128] = "";
    if (visible && name[strspn(name, "0123456789")] == '\0') {
        for (long skip = strtol(name, NULL, 10); skip > 0 && *visible; skip--) {
            visible += strcspn(visible, ",");
            visible += *visible == ',';
        }
        append(chosen, sizeof chosen, "%.*s", (int)strcspn(visible, ","), visible);
        name = chosen;
    }
    setenv("CUDA_VISIBLE_DEVICES", name, 1);
}

bool open_gpu(const char *name, const char *driver)
{
    show_only(name);
    /* CUPTI then gets this one when it asks for libcuda.so.1, and not a proxy on the path. */
    void *library = dlopen(driver ? driver : "libcuda.so.1", RTLD_LAZY);
    if (!library) {
        return fail("driver", "the NVIDIA driver does not load: %s. Run this where the GPU is.",
                    dlerror());
    }
    int (*init)(unsigned) = dlsym(library, "cuInit");
    int (*get_version)(int *) = dlsym(library, "cuDriverGetVersion");
    int (*get_attribute)(int *, int, int) = dlsym(library, "cuDeviceGetAttribute");
    if (!init || !get_version || !get_attribute) {
        return fail("driver", OLD_DRIVER);
    }
    int major = 0;
    int minor = 0;
    int status = init(0);
    status = status ? status : get_version(&gpu.driver_version);
    status = status ? status : name_gpu(library, 0, gpu.uuid);
    status = status ? status : get_attribute(&major, CAPABILITY_MAJOR, 0);
    status = status ? status : get_attribute(&minor, CAPABILITY_MINOR, 0);
    if (status) {
        return fail("driver",
                    "the driver has no GPU %s here (CUDA error %d). Check nvidia-smi and "
                    "CUDA_VISIBLE_DEVICES.",
                    name, status);
    }
    gpu.is_mig = starts_with(gpu.uuid, "MIG-");
    if (gpu.driver_version < 12000) {
        return fail("driver", OLD_DRIVER);
    }
    return major * 10 + minor >= 75 ||
           fail("gpu", "counters need compute capability 7.5 or later; this GPU has %d.%d.", major,
                minor);
}

static bool bind_functions(void *library)
{
    bool whole = true;
#define BIND(name) whole = (pm.name = dlsym(library, "cupti" #name)) && whole;
    BIND(GetVersion) BIND(GetResultString) BIND(GetTimestamp) EACH_PM_FUNCTION(BIND);
    return whole;
}

/* CUPTI asks for these by name alone, and the library path may hold another version's. */
static void load_companions(void)
{
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX] = "";
        append(path, sizeof path, "%.*s%s", (int)(file_name(pm.path) - pm.path), pm.path, names[i]);
        dlopen(path, RTLD_LAZY);
    }
}

static bool try_cupti(const char *path)
{
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
    struct link_map *map = NULL;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0) {
        return false;
    }
    bool is_old = !bind_functions(library);
    if (!is_old && pm.GetVersion(&pm.version) != 0) {
        pm.version = 130000; /* the later ones of 13 answer only if they can reach a driver */
    }
    bool is_new = !is_old && (int)(pm.version / 10000) > gpu.driver_version / 1000;
    if (!is_old && !is_new) {
        snprintf(pm.path, sizeof pm.path, "%s", map->l_name);
        load_companions();
        return true;
    }
    if (!*unfit) {
        append(unfit, sizeof unfit, "%s is %s", map->l_name,
               is_old ? "older" : "too new for this driver");
    }
    dlclose(library);
    return false;
}

static bool try_folder(const char *folder, size_t length, const char *below)
{
    for (int major = gpu.driver_version / 1000; major >= 12; major--) {
        char path[PATH_MAX] = "";
        append(path, sizeof path, "%.*s%slibcupti.so.%d", (int)length, folder, below, major);
        if (try_cupti(path)) {
            return true;
        }
    }
    return false;
}

bool load_cupti(struct cupti_places places)
{
    if (try_cupti(places.chosen) || try_cupti(places.programs)) {
        return true;
    }
    for (const char *at = places.folders; at && *at; at += strspn(at, ":")) {
        size_t length = strcspn(at, ":");
        if (length && try_folder(at, length, "/")) {
            return true;
        }
        at += length;
    }
    const char *toolkit = variable("CUDA_HOME") ? variable("CUDA_HOME") : "/usr/local/cuda";
    /* `cushim vendor --with-cupti` puts one beside us. */
    const char *self = (const char *)getauxval(AT_EXECFN);
    return try_folder("", 0, "") || try_folder(self, (size_t)(file_name(self) - self), "cupti/") ||
           try_folder(toolkit, strlen(toolkit), "/lib64/") ||
           try_folder(toolkit, strlen(toolkit), "/extras/CUPTI/lib64/") ||
           fail("old-cupti",
                "counters need CUPTI 12.6 or later, and %s. Install cushim[cu%d], or set "
                "CUSHIM_CUPTI to a libcupti.so.",
                *unfit ? unfit : "none was found", gpu.driver_version >= 13000 ? 13 : 12);
}

#define MIG 43

static const struct {
    int results[5];
    const char *code;
    const char *text;
} causes[] = {
    {{35},
     "permission",
     "the driver keeps the GPU's counters from this user. Run as root or, in a container, with "
     "CAP_SYS_ADMIN, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"},
    {{40},
     "permission",
     "the hypervisor keeps this virtual GPU's counters from the guest. Have its administrator "
     "enable profiling for it"},
    {{26},
     "busy",
     "another program holds the GPU's counters. If it is DCGM, run `dcgmi profile --pause`; "
     "otherwise end ncu, nsys or the other run of cushim"},
    {{MIG}, "mig", "a MIG instance has no counters of its own to sample. Use a whole GPU"},
    {{33, 41, 42, 44, 45},
     "gpu",
     "counters are not available on a virtual GPU, a mining card, with SLI, in WSL or under "
     "confidential computing. Use a GPU that is set up otherwise"},
    {{2, 27, 46},
     "gpu",
     "this CUPTI cannot sample this GPU. A new GPU needs a new CUPTI: set CUSHIM_CUPTI to one"},
};

bool succeeded(int result, const char *function)
{
    if (!result) {
        return true;
    }
    const char *code = "cupti";
    const char *text = "CUPTI cannot sample the counters. DCGM (`dcgmi profile --pause`), ncu or "
                       "nsys may hold them, or this CUPTI may not fit the driver and the GPU";
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        for (size_t j = 0; j < COUNT_OF(causes[i].results); j++) {
            if (causes[i].results[j] == (gpu.is_mig ? MIG : result)) {
                code = causes[i].code;
                text = causes[i].text;
            }
        }
    }
    const char *name = NULL;
    pm.GetResultString(result, &name);
    return fail(code, "%s (cupti%s gave %s in %s).", text, function, name ? name : "an error",
                pm.path);
}
