"""The fakes punish what real CUDA punishes. Otherwise tests that rely on that could not fail."""

import pytest

SCENES = r"""
#include <cupti_activity.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "program.h"

static _Alignas(8) uint8_t bytes[4096];
static int returned;

static void lend(uint8_t **buffer, size_t *size, size_t *most)
{
    *buffer = bytes, *size = sizeof bytes, *most = 0;
}
static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    returned++;
}

static void capture(CUfunction work)
{
    CUstream stream = new_stream();
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_on(stream, work, US);
    int synchronized = cuCtxSynchronize();
    printf("%d %d %d", synchronized, cuStreamEndCapture(stream, &graph), counter(FAKE_KERNELS));
}

static void fault(CUfunction work)
{
    launch(work, 20 * MS);
    launch(work, FAKE_FAULT);
    printf("%d ", cuCtxSynchronize());
    printf("%d", cuLaunchKernel(work, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void child(CUfunction work)
{
    int status;
    if (fork() == 0) {
        _exit(cuLaunchKernel(work, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    }
    wait(&status);
    printf("%d", WEXITSTATUS(status));
}

static void attach(CUfunction work)
{
    CUpti_SubscriberHandle handle;
    launch(work, 100 * MS);
    CHECK(cuptiSubscribe(&handle, NULL, NULL));
    printf("%d %d ", cuStreamQuery(NULL), cuptiSubscribe(&handle, NULL, NULL));
    launch(work, 100 * MS);
    CHECK(cuptiFinalize());
    printf("%d ", cuStreamQuery(NULL));
    printf("%d", cuptiSubscribe(&handle, NULL, NULL));
}

static void flush(CUfunction work)
{
    const CUpti_ActivityKernel10 *records = (void *)bytes;
    CHECK(cuptiActivityRegisterCallbacks(lend, take));
    CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    launch(work, 7 * US);
    launch(work, FAKE_NEVER);
    CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    pause_for(MS);
    printf("%s %d, ", records[0].name, (int)records[0].end);
    CHECK(cuptiActivityFlushAll(0));
    printf("%d %d, ", returned, (int)(records[0].end - records[0].start));
    CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    printf("%d %d %d", returned, (int)records[1].end, records[1].correlationId);
}

int main(int count, char **arguments)
{
    use_device(0);
#define SCENE(name) if (strcmp(arguments[1], #name) == 0) name(kernel("work"))
    SCENE(capture); SCENE(fault); SCENE(child); SCENE(attach); SCENE(flush);
}
"""


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("capture", "900 901 0"),
        ("fault", "710 710"),
        ("child", "3"),
        ("attach", "0 39 0 0"),
        ("flush", "work 0, 0 7000, 1 0 2"),
    ],
)
def test_the_fakes_behave_like_cuda(lab, scene, expected):
    run = lab.bare(lab.compile(SCENES, link=["cuda", "cupti"]), scene)
    assert (run.status, run.stdout) == (0, expected)


@pytest.mark.parametrize(("sanitizer", "finding"), [("address", "leaks"), ("thread", "data race")])
def test_the_sanitizers_find_faults_under_our_options(lab, sanitizer, finding):
    source = """
    #include <pthread.h>
    #include <stdlib.h>
    #include <unistd.h>
    static volatile long shared, written;
    static void *share(void *unused)
    {
        shared = 1;
        __atomic_store_n(&written, 1, __ATOMIC_RELAXED);
        return unused;
    }
    int main(void)
    {
        for (int i = 0; i < 20; i++) { shared = (long)malloc(99); }
        pthread_t thread;
        pthread_create(&thread, NULL, share, NULL);
        while (!__atomic_load_n(&written, __ATOMIC_RELAXED)) { usleep(1000); }
        shared = 2;
        return pthread_join(thread, NULL);
    }
    """
    lab = lab.but(sanitizer=sanitizer)
    run = lab.bare(lab.compile(source, link=()))
    assert run.status == 66 and finding in run.stderr, run
