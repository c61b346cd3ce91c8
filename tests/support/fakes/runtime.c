/* The fake libcudart. Like the real one, it opens the driver by name and asks it for functions. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fake.h"

#include <cuda_runtime_api.h>

static __typeof__(cuGetProcAddress) *get_address;
static cudaError_t broken = cudaErrorInsufficientDriver;
static CUlibrary library;
static __thread int device;

/* The name is looked up before cuda.h's macros add a version to it. */
#define DRIVER(name) ((__typeof__(name) *)function(#name, 0))
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int status = (call);                                                                       \
        if (status) {                                                                              \
            return (cudaError_t)status;                                                            \
        }                                                                                          \
    } while (0)

static struct {
    const char *name;
    void *forms[2];
} functions[] = {
    {.name = "cuInit"},          {.name = "cuDeviceGetCount"},
    {.name = "cuCtxGetCurrent"}, {.name = "cuDevicePrimaryCtxRetain"},
    {.name = "cuCtxSetCurrent"}, {.name = "cuCtxSynchronize"},
    {.name = "cuMemAlloc"},      {.name = "cuMemFree"},
    {.name = "cuMemcpyHtoD"},    {.name = "cuMemcpyDtoH"},
    {.name = "cuMemcpyDtoD"},    {.name = "cuMemsetD8"},
    {.name = "cuLaunchKernel"},  {.name = "cuLibraryLoadData"},
    {.name = "cuProfilerStart"}, {.name = "cuLibraryGetKernel"},
    {.name = "cuProfilerStop"},  {.name = "cuStreamSynchronize"},
};

static void *function(const char *name, int per_thread)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(functions[i].name, name) == 0) {
            return functions[i].forms[per_thread];
        }
    }
    abort();
}

static void load(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(get_address) first = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
    if (!first || first("cuGetProcAddress", (void **)&get_address, 12000, 0, NULL)) {
        return;
    }
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        get_address(functions[i].name, &functions[i].forms[0], 12000, 0, NULL);
        get_address(functions[i].name, &functions[i].forms[1], 12000, 2, NULL);
    }
    broken = (cudaError_t)DRIVER(cuInit)(0);
    if (!broken) {
        DRIVER(cuLibraryLoadData)(&library, "image", NULL, NULL, 0, NULL, NULL, 0);
    }
}

static cudaError_t initialise(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return broken;
}

static cudaError_t use_device(int ordinal)
{
    CUcontext context;
    TRY(initialise());
    TRY(DRIVER(cuDevicePrimaryCtxRetain)(&context, ordinal));
    device = ordinal;
    return (cudaError_t)DRIVER(cuCtxSetCurrent)(context);
}

static cudaError_t need_context(void)
{
    CUcontext context;
    TRY(initialise());
    TRY(DRIVER(cuCtxGetCurrent)(&context));
    return context ? cudaSuccess : use_device(device);
}

#define IN_CONTEXT(call) (need_context() ?: (cudaError_t)(call))

int cudaMadeUpForTests(void)
{
    return FAKE_MADE_UP;
}

const char *cudaGetErrorString(cudaError_t error)
{
    Dl_info us;
    dladdr((void *)load, &us);
    return (int)error == FAKE_WHERE ? us.dli_fname : error ? "a fake error" : "no error";
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return initialise() ?: (cudaError_t)DRIVER(cuDeviceGetCount)(count);
}

cudaError_t cudaGetDevice(int *ordinal)
{
    *ordinal = device;
    return initialise();
}

cudaError_t cudaSetDevice(int ordinal)
{
    return use_device(ordinal);
}

cudaError_t cudaMalloc(void **address, size_t size)
{
    CUdeviceptr made;
    TRY(IN_CONTEXT(DRIVER(cuMemAlloc)(&made, size)));
    *address = (void *)made;
    return cudaSuccess;
}

cudaError_t cudaFree(void *address)
{
    return IN_CONTEXT(DRIVER(cuMemFree)((CUdeviceptr)address));
}

cudaError_t cudaMemset(void *address, int value, size_t size)
{
    return IN_CONTEXT(DRIVER(cuMemsetD8)((CUdeviceptr)address, (unsigned char)value, size));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return IN_CONTEXT(DRIVER(cuMemcpyHtoD)((CUdeviceptr)to, from, size));
    case cudaMemcpyDeviceToHost:
        return IN_CONTEXT(DRIVER(cuMemcpyDtoH)(to, (CUdeviceptr)from, size));
    case cudaMemcpyDeviceToDevice:
        return IN_CONTEXT(DRIVER(cuMemcpyDtoD)((CUdeviceptr)to, (CUdeviceptr)from, size));
    default:
        return cudaErrorInvalidMemcpyDirection;
    }
}

static cudaError_t launch(int per_thread, const char *name, dim3 grid, dim3 block, void **arguments,
                          size_t shared, cudaStream_t stream)
{
    CUkernel kernel;
    TRY(IN_CONTEXT(DRIVER(cuLibraryGetKernel)(&kernel, library, name)));
    __typeof__(cuLaunchKernel) *call = function("cuLaunchKernel", per_thread);
    return (cudaError_t)call((CUfunction)kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                             (unsigned)shared, stream, arguments, NULL);
}

cudaError_t cudaLaunchKernel(const void *name, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream)
{
    return launch(0, name, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernel_ptsz(const void *name, dim3 grid, dim3 block, void **arguments,
                                  size_t shared, cudaStream_t stream)
{
    return launch(1, name, grid, block, arguments, shared, stream);
}

cudaError_t cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(DRIVER(cuCtxSynchronize)());
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return IN_CONTEXT(DRIVER(cuStreamSynchronize)(stream));
}

cudaError_t cudaProfilerStart(void)
{
    return IN_CONTEXT(((CUresult (*)(void))function("cuProfilerStart", 0))());
}

cudaError_t cudaProfilerStop(void)
{
    return IN_CONTEXT(((CUresult (*)(void))function("cuProfilerStop", 0))());
}

static cudaError_t entry_point(const char *name, void **address, int version, cuuint64_t flags,
                               enum cudaDriverEntryPointQueryResult *outcome)
{
    TRY(initialise());
    return (cudaError_t)get_address(name, address, version, flags,
                                    (CUdriverProcAddressQueryResult *)outcome);
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **address, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *outcome)
{
    return entry_point(name, address, CUDART_VERSION, flags, outcome);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **address, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *outcome)
{
    return entry_point(name, address, (int)version, flags, outcome);
}
