/* The fake driver's modules, libraries and kernels. */
#include "driver.h"

#define MAX_HANDLES (1 << 18)

/* As in the real driver, an unloaded kernel's address is soon another kernel's. */
static struct handle {
    uintptr_t module; /* 0 if vacant */
    bool is_kernel;
    const char *name;
} handles[MAX_HANDLES];
static size_t handle_count;

/* Queued work and graphs outlive a module, so names are kept. */
static struct name {
    struct name *next;
    char text[];
} *names;

static const struct handle *known(const void *address)
{
    size_t offset = (uintptr_t)address - (uintptr_t)handles;
    bool ours = offset < handle_count * sizeof *handles && offset % sizeof *handles == 0;
    return ours && ((const struct handle *)address)->module ? address : NULL;
}

const char *kernel_name(const void *handle)
{
    return known(handle) ? known(handle)->name : NULL;
}

static CUresult find(void *result, uintptr_t module, const char *text, bool is_kernel)
{
    REQUIRE(result && module && text, INVALID_VALUE);
    struct handle *vacant = &handles[handle_count];
    for (struct handle *handle = vacant; handle-- > handles;) {
        if (!handle->module) {
            vacant = handle;
        } else if (handle->module == module && handle->is_kernel == is_kernel &&
                   strcmp(handle->name, text) == 0) {
            *(void **)result = handle;
            return CUDA_SUCCESS;
        }
    }
    REQUIRE(vacant < handles + MAX_HANDLES, OUT_OF_MEMORY);
    handle_count += vacant == &handles[handle_count];
    struct name *name = malloc(sizeof *name + strlen(text) + 1);
    strcpy(name->text, text);
    *vacant = (struct handle){module, is_kernel, ADD_TO(names, name)->text};
    *(void **)result = vacant;
    return CUDA_SUCCESS;
}

static CUresult load(void *result, const void *image)
{
    REQUIRE(result && image, INVALID_VALUE);
    *(void **)result = (void *)(uintptr_t)++last_id;
    return CUDA_SUCCESS;
}

static CUresult unload(const void *module)
{
    for (size_t i = 0; i < handle_count; i++) {
        handles[i].module = handles[i].module == (uintptr_t)module ? 0 : handles[i].module;
    }
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(CONTEXT);
    return load(module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    ENTER(CONTEXT);
    return load(module, image);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    ENTER(INIT);
    return load(library, image);
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER(INIT);
    return unload(module);
}

CUresult cuLibraryUnload(CUlibrary library)
{
    ENTER(INIT);
    return unload(library);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(CONTEXT);
    return find(function, (uintptr_t)module, name, false);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    ENTER(INIT);
    return find(kernel, (uintptr_t)library, name, true);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
    ENTER(CONTEXT);
    const struct handle *handle = known(kernel);
    REQUIRE(handle && handle->is_kernel, INVALID_HANDLE);
    return find(function, handle->module, handle->name, false);
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
    ENTER(INIT);
    REQUIRE(known(function) && !known(function)->is_kernel, INVALID_HANDLE);
    *name = kernel_name(function);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char **name, CUkernel kernel)
{
    ENTER(INIT);
    REQUIRE(known(kernel) && known(kernel)->is_kernel, INVALID_HANDLE);
    *name = kernel_name(kernel);
    return CUDA_SUCCESS;
}
