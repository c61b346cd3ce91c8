#include "programs/sampler/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "programs/sampler/libraries.h"

#define MIG 43

struct failure failure;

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

bool fail(const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.text, sizeof failure.text, format, arguments);
    va_end(arguments);
    failure.code = code;
    return false;
}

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
