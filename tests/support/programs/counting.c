/* Threads launch as fast as they can, on a driver whose launch returns at once, while the main
 * thread opens and closes windows. Usage: counting THREADS WINDOWS MICROSECONDS_BETWEEN */
#include <pthread.h>
#include <stdatomic.h>

#include "program.h"

CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

static CUfunction function;
static _Atomic int done;
static _Atomic long total;

static void *launch_until_done(void *unused)
{
    long count = 0;
    for (; !done; count++) {
        CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    }
    total += count;
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t threads[64];
    int thread_count = count == 4 ? atoi(arguments[1]) : 0;
    use_device(0);
    function = kernel("k");
    for (int i = 0; i < thread_count; i++) {
        pthread_create(&threads[i], NULL, launch_until_done, NULL);
    }
    pause_for(300 * MS);
    for (int left = atoi(arguments[2]); left; left--) {
        CHECK(cuProfilerStart());
        CHECK(cuProfilerStop());
        pause_for((uint64_t)atoi(arguments[3]) * US);
    }
    done = 1;
    for (int i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("%ld launches\n", total);
}
