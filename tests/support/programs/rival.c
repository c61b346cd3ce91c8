/* A profiler that uses CUPTI's activity records and never subscribes, as newer torch.profiler does.
 * It is a library for script.c's `open` and `call` actions. Its clock runs twice as fast as time.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KIND_KERNEL 10
#define ACTIVITY(name, ...) ((int (*)(__VA_ARGS__))dlsym(cupti(), "cuptiActivity" #name))

static _Atomic long kernels;
static _Atomic uint64_t shortest = UINT64_MAX;

static void *cupti(void)
{
    return dlopen("libcupti.so.13", RTLD_NOW);
}

static uint64_t ticks(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return 2 * ((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static void lend(uint8_t **bytes, size_t *size, size_t *most)
{
    *bytes = calloc(1, *size = 1 << 20);
    *most = 0;
}

static void take_back(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t used)
{
    __auto_type next = ACTIVITY(GetNextRecord, uint8_t *, size_t, uint64_t **);
    for (uint64_t *record = NULL; used && !next(bytes, used, &record);) {
        if ((uint32_t)record[0] == KIND_KERNEL) {
            kernels++;
            shortest = record[3] - record[2] < shortest ? record[3] - record[2] : shortest;
        }
    }
    free(bytes);
}

void prepare(void)
{
    ACTIVITY(RegisterTimestampCallback, void *)(ticks);
    ACTIVITY(RegisterCallbacks, void *, void *)(lend, take_back);
}

void enable(void)
{
    ACTIVITY(Enable, int)(KIND_KERNEL);
}

void disable(void)
{
    ACTIVITY(Disable, int)(KIND_KERNEL);
}

void collect(void)
{
    ACTIVITY(FlushAll, int)(1);
    printf("the rival has %ld kernels, the shortest of %.0f ms\n", kernels, shortest / 2e6);
    shortest = UINT64_MAX;
}
