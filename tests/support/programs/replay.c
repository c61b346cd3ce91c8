/* Makes the calls of a sequence from tests/support/loops.py, each no sooner than its time.
 * Lines of the file: nanoseconds, a letter for the call, the kernel or graph, and the thread. */
#include <pthread.h>
#include <semaphore.h>

#include "program.h"

#define MAX_KERNELS 65536
#define MAX_THREADS 16
#define FIRST_OPTIMIZER 60000

static CUcontext context;
static CUdeviceptr memory;
static void *handles[2][MAX_KERNELS];
static sem_t turns[MAX_THREADS];
static FILE *file;
static uint64_t began;
static struct {
    unsigned long time;
    char call;
    unsigned number;
    unsigned thread;
} row;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static int next_row(void)
{
    return fscanf(file, "%lu %c %u %u", &row.time, &row.call, &row.number, &row.thread) == 4;
}

static void prepare(int is_graph, unsigned number)
{
    char name[32];
    snprintf(name, sizeof name, "%s_%u", number >= FIRST_OPTIMIZER ? "optimizer" : "kernel",
             number);
    handles[is_graph][number] = kernel(name);
    if (is_graph) {
        CUstream stream = new_stream();
        CUgraph graph;
        CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        launch_on(stream, handles[1][number], 100);
        CHECK(cuStreamEndCapture(stream, &graph));
        CHECK(cuGraphInstantiate((CUgraphExec *)&handles[1][number], graph, 0));
    }
}

static void make_call(void)
{
    static char host[8];
    /* A replay that has fallen behind does not hurry, or its pauses would vanish. */
    uint64_t time = now();
    if (began + row.time + 20 * MS < time) {
        puts("not in real time"); /* for conftest.py */
    }
    if (began + row.time > time + 200 * US) {
        pause_for(began + row.time - time);
    } else if (began + row.time + MS < time) {
        began = time - row.time;
    }
    switch (row.call) {
    case 'k':
        launch(handles[0][row.number], 100);
        break;
    case 'g':
        CHECK(cuGraphLaunch(handles[1][row.number], NULL));
        break;
    case 'u':
        CHECK(cuMemcpyHtoDAsync(memory, host, sizeof host, NULL));
        break;
    case 'd':
        CHECK(cuMemcpyDtoHAsync(host, memory, sizeof host, NULL));
        break;
    case 'c':
        CHECK(cuMemcpyDtoDAsync(memory, memory + 8, 8, NULL));
        break;
    case 'w':
        CHECK(cuStreamSynchronize(NULL));
        break;
    }
}

/* One thread has the turn at a time, so the order is the file's. */
static void *play(void *argument)
{
    uintptr_t self = (uintptr_t)argument;
    CHECK(cuCtxSetCurrent(context));
    for (;;) {
        while (sem_wait(&turns[self]) != 0) {
        }
        while (row.call && row.thread == self) {
            make_call();
            row.call = next_row() ? row.call : 0;
        }
        if (!row.call && !self) {
            return NULL;
        }
        sem_post(&turns[row.call ? row.thread : 0]);
    }
}

int main(int count, char **arguments)
{
    context = use_device(0);
    CHECK(cuMemAlloc(&memory, 16));
    file = fopen(arguments[1], "r");
    unsigned threads = 1;
    while (next_row()) {
        threads = row.thread < threads ? threads : row.thread + 1;
        if ((row.call == 'k' || row.call == 'g') && !handles[row.call == 'g'][row.number]) {
            prepare(row.call == 'g', row.number);
        }
    }
    rewind(file);
    next_row();
    for (uintptr_t thread = 0; thread < threads; thread++) {
        pthread_t unused;
        sem_init(&turns[thread], 0, 0);
        if (thread) {
            CHECK(pthread_create(&unused, NULL, play, (void *)thread));
        }
    }
    began = now();
    sem_post(&turns[row.thread]);
    play(0);
    print_result();
}
