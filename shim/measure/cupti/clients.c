#include "measure/cupti/clients.h"

#include <string.h>

#include "base/loader.h"
#include "base/symbols.h"
#include "measure/cupti/cupti.h"

#define NCU_LIBRARY "libcuda-injection"

struct client {
    const char *library;
    const char *name;
};

static const char *first_loaded(const struct client *clients, size_t count)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < count; i++) {
        if (loader_find_loaded(clients[i].library, 0, path)) {
            return clients[i].name;
        }
    }
    return NULL;
}

const char *clients_injected(void)
{
    static const struct client tools[] = {
        {"libToolsInjection", "Nsight Systems (nsys)"},
        {NCU_LIBRARY, "Nsight Compute (ncu)"},
        {"libsanitizer-collection", "compute-sanitizer"},
    };
    return first_loaded(tools, COUNT_OF(tools));
}

bool clients_replays_kernels(void)
{
    char path[PATH_MAX];
    return loader_find_loaded(NCU_LIBRARY, 0, path);
}

const char *clients_likeliest(void)
{
    static const struct client frameworks[] = {
        {"libtorch_cpu", "another profiler (probably torch.profiler)"},
        {"xla_cuda_plugin", "another profiler (probably JAX's)"},
        {"libtensorflow", "another profiler (probably TensorFlow's)"},
    };
    const char *name = first_loaded(frameworks, COUNT_OF(frameworks));
    return name ? name : "another profiler";
}

/* Each of the intercepted functions takes at most four pointers. */
typedef int opening(void *, void *, void *, void *);

static void (*_Atomic step_aside)(void);
static opening subscribe, subscribe_v2, register_callbacks;

static struct intercepted {
    const char *name;
    opening *ours;
    opening *real;
} intercepted[] = {
    {"cuptiSubscribe", subscribe, NULL},
    {"cuptiSubscribe_v2", subscribe_v2, NULL},
    {"cuptiActivityRegisterCallbacks", register_callbacks, NULL},
};

#define AFTER_STEPPING_ASIDE(function, index)                                                      \
    static int function(void *a, void *b, void *c, void *d)                                        \
    {                                                                                              \
        if (!cupti_contains(__builtin_return_address(0))) {                                        \
            step_aside();                                                                          \
        }                                                                                          \
        return intercepted[index].real(a, b, c, d);                                                \
    }
AFTER_STEPPING_ASIDE(subscribe, 0)
AFTER_STEPPING_ASIDE(subscribe_v2, 1)
AFTER_STEPPING_ASIDE(register_callbacks, 2)

static void *choose_ours(const char *name, void *address, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(intercepted); i++) {
        if (strcmp(name, intercepted[i].name) == 0) {
            intercepted[i].real = (opening *)address;
            return (void *)intercepted[i].ours;
        }
    }
    return address;
}

static void *choose_import(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(intercepted); i++) {
        if (intercepted[i].real && strcmp(name, intercepted[i].name) == 0) {
            return (void *)intercepted[i].ours;
        }
    }
    return NULL;
}

static bool redirect_imports(void *handle, void *unused)
{
    (void)unused;
    symbols_redirect(loader_map(handle), choose_import);
    return true;
}

void clients_intercept(void (*before)(void))
{
    if (!step_aside) {
        step_aside = before;
        /* For lookups still to come, and for those that the loader has already made. */
        symbols_retarget(loader_map(cupti.library), choose_ours, NULL);
        loader_each_dependent("libcupti", redirect_imports, NULL);
    }
}
