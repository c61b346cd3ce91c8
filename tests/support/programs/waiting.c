/* Loops in which queued GPU work waits for what the host does next, on the fake driver or a real
 * one. Usage: waiting KIND STEPS. It prints its slowest step, and how many kernels ran. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "program.h"

/* Does what fake.h says of its first argument, but gives up after 20 s. It then counts itself. */
static const char PTX[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry work(.param .u64 what, .param .u64 words) {\n"
    "  .reg .u64 w, c, from, at, flag, n; .reg .pred p, awaits;\n"
    "  ld.param.u64 w, [what]; ld.param.u64 c, [words]; and.b64 n, w, 0xffffffffffff;\n"
    "  setp.ge.u64 p, w, 0x2000000000000000; @p st.volatile.u64 [c+8], n; @p bra end;\n"
    "  setp.ge.u64 awaits, w, 0x1000000000000000; @awaits mov.u64 w, 20000000000;\n"
    "  mov.u64 from, %globaltimer;\n"
    "spin: ld.volatile.u64 flag, [c+8]; setp.ge.and.u64 p, flag, n, awaits; @p bra end;\n"
    "  mov.u64 at, %globaltimer; sub.u64 at, at, from; setp.lt.u64 p, at, w; @p bra spin;\n"
    "end: red.add.u64 [c], 1; ret;\n}\n";

static CUcontext context;
static CUfunction function;
static CUstream a, b;
static _Atomic uint64_t *words;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_nsec;
}

static void submit(CUstream stream, uint64_t what)
{
    void *arguments[] = {&what, &words};
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

/* Two halves of a collective. */
static void peers(uint64_t step)
{
    submit(a, FAKE_AWAIT + step);
    pause_for(MS);
    submit(b, FAKE_RAISE + step);
    CHECK(cuCtxSynchronize());
}

/* A receive, work that queues behind it, and the send that the other side is waiting for. */
static void pipeline(uint64_t step)
{
    submit(a, FAKE_AWAIT + step);
    submit(a, 100 * US);
    submit(a, 100 * US);
    pause_for(MS);
    submit(b, FAKE_RAISE + step);
    CHECK(cuCtxSynchronize());
}

static void *raise_later(void *step)
{
    CHECK(cuCtxSetCurrent(context));
    pause_for(2 * MS);
    submit(b, FAKE_RAISE + *(uint64_t *)step);
    return NULL;
}

/* The other half comes from another thread. */
static void threads(uint64_t step)
{
    pthread_t thread;
    submit(a, FAKE_AWAIT + step);
    pthread_create(&thread, NULL, raise_later, &step);
    submit(a, 100 * US);
    pthread_join(thread, NULL);
    CHECK(cuCtxSynchronize());
}

/* One kernel stays from the first step to the end. */
static void resident(uint64_t step)
{
    if (step == 1) {
        submit(a, FAKE_AWAIT + UINT32_MAX);
    }
    submit(b, 100 * US);
    CHECK(cuStreamSynchronize(b));
    pause_for(MS);
}

/* The host itself writes what the kernel waits for. */
static void host(uint64_t step)
{
    submit(a, FAKE_AWAIT + step);
    submit(a, 100 * US);
    words[1] = step;
    CHECK(cuCtxSynchronize());
}

/* The rest never wait. */
static void slow(uint64_t step)
{
    if (step == 1) {
        submit(b, US);
    }
    submit(a, 200 * MS);
}

static void both(uint64_t step)
{
    submit(a, 200 * MS);
    submit(b, 200 * MS);
}

static void deep(uint64_t step)
{
    submit(b, US);
    for (int i = 0; i < 9; i++) {
        submit(a, 2 * MS);
    }
}

int main(int count, char **arguments)
{
#define KIND(name)                                                                                 \
    {                                                                                              \
        #name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*step)(uint64_t step);
    } kinds[] = {KIND(peers), KIND(pipeline), KIND(threads), KIND(resident),
                 KIND(host),  KIND(slow),     KIND(both),    KIND(deep)},
      *kind = kinds;
    while (strcmp(kind->name, arguments[1]) != 0) {
        kind++;
    }
    CUmodule module;
    context = use_device(0);
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&function, module, "work"));
    CHECK(cuMemAllocHost((void **)&words, 64));
    words[0] = words[1] = 0;
    a = new_stream();
    b = new_stream();
    uint64_t slowest = 0;
    for (uint64_t step = 1; step <= (uint64_t)atol(arguments[2]); step++) {
        uint64_t began = now();
        kind->step(step);
        uint64_t took = now() - began;
        slowest = step > 1 && took > slowest ? took : slowest;
    }
    words[1] = UINT32_MAX;
    CHECK(cuCtxSynchronize());
    int on_fake = 0;
    bool fake = cuDeviceGetAttribute(&on_fake, (CUdevice_attribute)FAKE_KERNELS, 0) == 0;
    printf("slowest step %.1f ms\n%ld kernels ran\n", (double)slowest / MS,
           fake ? on_fake : (long)words[0]);
    if (fake) {
        printf("%d starts, %d stops\n", counter(FAKE_PROFILER_STARTS),
               counter(FAKE_PROFILER_STOPS));
    }
}
