/* A user's own profiler plugin for NCCL, of one VERSION. It asks for the events in MASK, and as
 * each communicator ends, it prints how many of each type it has had. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int own_context;
static _Atomic long started[12];
static _Atomic long stopped;

#if VERSION < 5
static int init(void **context, int *mask)
#else
static int init(void **context, uint64_t hash, int *mask)
#endif
{
    *context = &own_context;
    __atomic_store_n(mask, MASK, __ATOMIC_RELAXED);
    return 0;
}

static int start(void *context, void **event, void *description)
{
    if (context != &own_context) {
        abort();
    }
    *event =
        &started[__builtin_ctz(VERSION < 5 ? *(uint8_t *)description : *(uint16_t *)description)];
    ++*(_Atomic long *)*event;
    return 0;
}

static int stop(void *event)
{
    stopped += event != NULL;
    return 0;
}

static int finalize(void *context)
{
    printf("theirs had %ld groups, %ld collectives, %ld transfers, %ld calls, %ld stops\n",
           started[0], started[1], started[2], started[8] + started[9], stopped);
    return context != &own_context;
}

#define NAMED(version) ncclProfiler_v##version
#define SYMBOL(version) NAMED(version)
void *SYMBOL(VERSION)[] = {"theirs", init, start, stop, stop, finalize};
