"""The proxy records the calls that can take long, and notes features whose work it cannot see."""

import pytest

from cushim.recording.find import find
from cushim.recording.read import read
from support.lab import lacks, wait_for

# Its argument says which feature it uses before its first launch.
PROGRAM = r"""
#include <string.h>
#include "program.h"

int main(int count, char **words)
{
    const char *feature = words[1];
    use_device(0);
    CUstream stream = new_stream();
    CUfunction work = kernel("work");
    CUgraph graph;
    CUgraphExec made;
    CUdeviceptr memory;
    CUgraphConditionalHandle condition;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_on(stream, work, US);
    CHECK(cuStreamEndCapture(stream, &graph));
    if (!strcmp(feature, "while")) {
        CHECK(cuGraphConditionalHandleCreate(&condition, graph, NULL, 0, 0));
    }
    if (!strcmp(feature, "managed")) {
        CHECK(cuMemAllocManaged(&memory, 64, CU_MEM_ATTACH_GLOBAL));
    }
    CUDA_GRAPH_INSTANTIATE_PARAMS parameters = {CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH};
    CHECK(!strcmp(feature, "parameters")
              ? cuGraphInstantiateWithParams(&made, graph, &parameters)
              : cuGraphInstantiateWithFlags(&made, graph, strcmp(feature, "flags") ? 1 : 4));
    CHECK(cuGraphLaunch(made, stream));
    if (!strcmp(feature, "calls")) {
        kernel("another");
        CHECK(cuGraphInstantiateWithFlags(&made, graph, 0));
        cuMemAllocAsync(&memory, 64, stream);
        cuStreamWaitValue32(stream, 0, 0, 0);
    }
    print_result();
    if (!strcmp(feature, "waits")) {
        getchar();
    }
}
"""


@pytest.mark.parametrize(
    ("feature", "start", "words"),
    [
        ("none", "launch:1", None),
        ("while", "launch:1", "only one turn of a while node"),
        ("while", "context", None),
        ("flags", "launch:1", "launched from the GPU"),
        ("parameters", "context", "launched from the GPU"),
        ("managed", "launch:1", "page migration is not among the copies"),
    ],
)
def test_a_feature_whose_work_is_not_recorded_gets_a_warning(lab, feature, start, words):
    run = lab.measure(lab.compile(PROGRAM), feature, start=start)
    assert (run.status, run.stderr, run.kernels) == (0, "", {"work": 1})
    assert [words in warning for warning in lacks(run.process)] == [True] * bool(words)


@pytest.mark.parametrize("feature", ["managed", "none"])
def test_page_faults_are_counted_over_a_window_only_with_managed_memory(every_lab, feature):
    run = every_lab.measure(every_lab.compile(PROGRAM), feature)
    (source,) = find([run.output]).sources
    recording = read(source)
    times = [int(each["time_ns"]) for each in recording.events_of("faults")]
    (window,) = recording.windows
    if feature == "managed":
        assert min(times) < window.open_ns and max(times) >= window.close_ns
    else:
        assert times == []


def test_a_gpu_has_one_uuid_whatever_its_number_in_a_process(lab):
    def uuid(visible):
        run = lab.measure(lab.compile(PROGRAM), "none", env={"CUDA_VISIBLE_DEVICES": visible})
        return run.process["devices"][0]["uuid"]

    assert uuid("1") == uuid("1,0") != uuid("0,1")


def test_calls_that_can_take_long_are_recorded_by_default(lab):
    calls = lab.measure(lab.compile(PROGRAM), "calls").calls
    wanted = {"cuModuleLoadData", "cuModuleGetFunction", "cuGraphInstantiateWithFlags"}
    assert calls.keys() >= wanted | {"cuMemAllocAsync", "cuStreamWaitValue32_v2"}


@pytest.mark.parametrize("start", ["launch:1", "launch:99"])
def test_a_job_that_is_still_running_has_not_died(lab, start):
    run = lab.measure(lab.compile(PROGRAM), "waits", start=start, wait=False)
    run.wait_for_output("kernels")

    def report():
        return lab.cushim("report", run.output).stdout

    opened = "1 window" if start == "launch:1" else "no window"
    text = wait_for(lambda: opened in (text := report()) and text)
    assert "is still running" in text and "died" not in text and "never closed" not in text
    run.kill()
    assert "died" in report()
