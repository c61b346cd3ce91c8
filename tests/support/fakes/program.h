/* Shorthand for the tests' programs. It works on the fake driver only. */
#pragma once

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fake.h"

#define US UINT64_C(1000)
#define MS (1000 * US)

#define CHECK(call)                                                                                \
    do {                                                                                           \
        int status_ = (call);                                                                      \
        if (status_) {                                                                             \
            fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status_);                    \
            exit(99);                                                                              \
        }                                                                                          \
    } while (0)

/* Initialises CUDA, and makes the device's primary context this thread's. */
static inline CUcontext use_device(int device)
{
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    return context;
}

static inline CUfunction kernel(const char *name)
{
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadData(&module, "image"));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

static inline CUstream new_stream(void)
{
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static inline void launch_on(CUstream stream, CUfunction function, uint64_t duration)
{
    void *arguments[] = {&duration};
    CHECK(cuLaunchKernel(function, 4, 2, 1, 128, 1, 1, 0, stream, arguments, NULL));
}

static inline void launch(CUfunction function, uint64_t duration)
{
    launch_on(NULL, function, duration);
}

static inline int counter(enum fake_counter which)
{
    int value;
    CHECK(cuDeviceGetAttribute(&value, (CUdevice_attribute)which, 0));
    return value;
}

/* Waits for the GPU, and prints what a measured run must share with a bare one. */
static inline void print_result(void)
{
    CHECK(cuCtxSynchronize());
    printf("%d kernels, checksum %08x\n", counter(FAKE_KERNELS), (unsigned)counter(FAKE_CHECKSUM));
    fflush(stdout);
}

static inline void pause_for(uint64_t ns)
{
    struct timespec left = {(time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS))};
    while (nanosleep(&left, &left) != 0) {
    }
}
