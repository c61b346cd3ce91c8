"""The program is not blamed for what tracing costs, or for time that cushim cannot see into."""

import pytest

from cushim.reports.text.summary import wrap_summary
from support import lab
from support.simulated import NCCL, Machine, healthy, late_input, loop, real
from support.synthetic import (
    DEVICE,
    DEVICE_TO_HOST,
    PINNED,
    Writer,
    process_of,
    report_of,
    with_untraced,
)


def kinds(owner):
    return [finding["kind"] for finding in owner["findings"]]


def token(machine):
    """Untraced, the launch would take 3 us and the token 906 us."""
    machine.replay(cost=350)
    machine.wait()


def test_a_measured_cost_of_tracing_is_shown_warned_of_and_no_saving(tmp_path):
    process = process_of(tmp_path, with_untraced(loop(token, 20), 906_000, launches=1))
    assert kinds(process) == []
    assert process["time"]["idle"]["tracing"] == pytest.approx(347_000, rel=0.01)
    (warning,) = process["warnings"]
    assert warning.startswith("tracing makes a step 38% slower, 1.25 ms against 906 us")
    assert "1.25 ms each (906 us untraced)" in wrap_summary([tmp_path], 100)


def test_tracing_is_not_said_to_have_made_a_step_faster(tmp_path):
    assert "28.2 ms each (other steps took 38.8 ms untraced)" in wrap_summary(
        [real("scaler", tmp_path)], 100
    )


def test_without_a_measurement_no_saving_is_claimed_from_graph_launches(tmp_path):
    process = process_of(tmp_path, loop(token, 20))
    (warning,) = process["warnings"]
    assert (kinds(process), process["tracing"]) == ([], None)
    assert warning.startswith("tracing inflates graph launches")


def slow_host(cost):
    return loop(lambda machine: machine.layers(cost=cost))


@pytest.mark.parametrize(("cost", "warnings"), [(210, 0), (240, 1)])
def test_a_saving_is_that_of_the_untraced_program(tmp_path, cost, warnings):
    (true,) = process_of(tmp_path / "bare", slow_host(200))["findings"]
    process = process_of(tmp_path / "traced", with_untraced(slow_host(cost), 6_000_000))
    (found,) = process["findings"]
    for key in ("saving_ns", "saving_share"):
        assert found[key] == pytest.approx(true[key], rel=0.01)
    assert len(process["warnings"]) == warnings


@pytest.mark.parametrize(
    ("events", "untraced_ns"),
    [
        ([(9_000_000, "before", 3)], None),
        ([(6_500_000, "before", 3)], 6_500_000),
        ([(6_500_000, "before", 3), (6_000_000, "after", 2)], 6_000_000),
        ([(6_500_000, "before", 9), (6_000_000, "after", 900)], 6_000_000),
        ([(300_000, "before", 9)], None),
        ([(6_000_000, "after", 9, 15)], None),
        ([("soon", "before", 9), (6_000_000, "after", 0)], None),
    ],
    ids=[
        "warm-up",
        "quicker anyway",
        "after",
        "most steps",
        "host ran ahead",
        "other work",
        "nonsense",
    ],
)
def test_only_steps_that_tell_the_true_time_are_used(tmp_path, events, untraced_ns):
    writer = slow_host(240)
    for event in events:
        with_untraced(writer, *event)
    tracing = process_of(tmp_path, writer)["tracing"]
    assert (tracing and tracing["untraced_ns"]) == untraced_ns


def paused(cost, pause, then):
    """The GPU has 30 ms of work in a step, and the host never waits for it."""

    def step(machine):
        machine.layers(1000, cost, count=15)
        if then == "input":
            machine.pause(pause)
            machine.upload(1024)
        machine.layers(1000, cost, count=5)
        machine.pause(pause * (then != "input"))
        for layer in range(10):
            machine.launch(f"adam_{layer}", 1000, cost)

    writer = loop(step)
    if then == "migration":
        writer.event("uses", what="managed_memory", time_ns=1)
    return writer


@pytest.mark.parametrize("kind", ["pauses", "input", "migration"])
def test_a_pause_that_queued_work_hides_until_tracing_slows_the_host_is_no_finding(tmp_path, kind):
    assert kinds(process_of(tmp_path / "bare", paused(600, 10_000, kind))) == []
    assert kinds(process_of(tmp_path / "unknown", paused(850, 10_000, kind))) == [kind]
    process = process_of(tmp_path / "known", with_untraced(paused(850, 10_000, kind), 30_030_000))
    assert kinds(process) == []
    assert any(each.startswith("tracing makes a step 18% slower") for each in process["warnings"])


@pytest.mark.parametrize("kind", ["pauses", "input", "migration"])
def test_a_pause_that_tracing_exposes_further_saves_what_it_would_untraced(tmp_path, kind):
    (true,) = process_of(tmp_path / "bare", paused(600, 20_000, kind))["findings"]
    traced = with_untraced(paused(850, 20_000, kind), 38_000_000)
    (found,) = process_of(tmp_path / "traced", traced)["findings"]
    assert (found["kind"], found["saving_ns"]) == (kind, pytest.approx(true["saving_ns"], rel=0.05))


def late_input_after_a_wait(machine):
    machine.pause(8000)
    machine.upload()
    machine.layers(1000, 800)
    machine.wait()


@pytest.mark.parametrize(
    ("step", "untraced_ns"), [(late_input, 3_050_000), (late_input_after_a_wait, 30_050_000)]
)
def test_input_that_is_late_only_in_the_window_is_not_put_down_to_tracing(
    tmp_path, step, untraced_ns
):
    process = process_of(tmp_path, with_untraced(loop(step), untraced_ns))
    assert process["findings"][0]["saving_ns"] > 5_000_000
    (warning,) = process["warnings"]
    assert "more than tracing explains" in warning


def test_a_graph_with_a_download_is_no_blocking_wait(tmp_path):
    def step(machine):
        launch = machine.replay(cost=300, count=100)
        how = (DEVICE_TO_HOST, DEVICE, PINNED)
        machine.writer.copy(round(machine.gpu * 1000), 1000, 4, launch, how=how, graph=1)
        machine.pause(400)

    (finding,) = process_of(tmp_path, with_untraced(loop(step, 30), 700_000, launches=1))[
        "findings"
    ]
    assert finding["kind"] == "launches"
    assert "between the graphs" in finding["advice"] and "as a CUDA graph" not in finding["advice"]


def test_what_torch_compile_made_is_not_advised_to_be_compiled(tmp_path):
    def advice(name):
        writer = loop(lambda machine: [machine.launch(f"{name}_{n}", 3, 50) for n in range(30)])
        return process_of(tmp_path / name, writer)["findings"][0]["advice"]

    assert "torch.compile" in advice("add") and "torch.compile" not in advice("triton_poi_fused")


@pytest.mark.parametrize("name", ["nested", "while"])
def test_real_work_that_cupti_left_out_gets_a_warning_and_no_finding(tmp_path, name):
    (process,) = lab.report_of(real(name, tmp_path))["processes"]
    (warning,) = process["warnings"]
    assert "nothing recorded ran" in warning and kinds(process) == []


@pytest.mark.parametrize(("hidden", "warned"), [(3000, False), (500_000, True)])
def test_one_wait_that_outlasts_the_work_tells_only_if_it_is_long(tmp_path, hidden, warned):
    machine = Machine()
    machine.launch("parent", 30)
    machine.gpu += hidden
    assert bool(process_of(tmp_path, machine.finish())["warnings"]) == warned


def behind(call):
    def step(machine):
        machine.call(call, 5)
        machine.gpu = max(machine.gpu, machine.host) + 4000
        machine.layers()
        machine.wait()

    return loop(step)


def test_time_behind_a_host_function_is_said_to_be_that(tmp_path):
    process = process_of(tmp_path, behind("cuLaunchHostFunc"))
    (warning,) = process["warnings"]
    assert "behind cuLaunchHostFunc" in warning and kinds(process) == []


def test_time_behind_a_prefetch_is_a_finding_of_its_own(tmp_path):
    (finding,) = process_of(tmp_path, behind("cuMemPrefetchAsync_v2"))["findings"]
    assert finding["kind"] == "prefetches"
    assert finding["saving_ns"] == pytest.approx(4_000_000, rel=0.01)


def test_a_pool_that_empties_at_each_wait_is_allocation(tmp_path):
    def step(machine):
        machine.call("cuMemAllocAsync_ptsz", 5000)
        machine.layers()
        machine.call("cuMemFreeAsync_ptsz", 5)
        machine.gpu += 6000
        machine.wait()

    process = process_of(tmp_path, loop(step))
    (finding,) = process["findings"]
    assert (finding["kind"], process["warnings"]) == ("allocation", [])
    assert finding["saving_ns"] == pytest.approx(11_000_000, rel=0.01)
    assert "cuMemAllocAsync" in finding["text"] and "ReleaseThreshold" in finding["advice"]


@pytest.mark.parametrize("call", ["cuGraphInstantiateWithFlags", "cuModuleLoadData"])
def test_loading_in_the_loop_is_not_late_input(tmp_path, call):
    def step(machine):
        machine.call(call, 4000)
        machine.layers()
        machine.wait()

    (finding,) = process_of(tmp_path, loop(step))["findings"]
    assert finding["kind"] == "loading" and call in finding["text"]


@pytest.mark.parametrize(
    ("major", "minor", "system_ms", "title"),
    [
        (400, 9000, 200, "Page migration holds the GPU up"),
        (0, 0, 0, "Page migration may hold the GPU up"),
        (3, 9000, 200, "Input is late"),
        (400, 9000, 5, "Input is late"),
    ],
)
def test_page_faults_tell_migration_from_late_input(tmp_path, major, minor, system_ms, title):
    (file,) = real("managed", tmp_path).iterdir()
    (window,) = lab.report_of(file)["processes"][0]["windows"]
    writer = Writer()
    writer.data = bytearray(file.read_bytes())
    writer.event("uses", what="managed_memory", time_ns=1)
    writer.event("faults", time_ns=window["start_ns"], major=0, minor=minor, system_ns=0)
    writer.event(
        "faults", time_ns=window["end_ns"], major=major, minor=minor, system_ns=system_ms * 10**6
    )
    process = process_of(tmp_path / "with events", writer)
    assert [finding["title"] for finding in process["findings"]] == [title]
    assert "managed memory" in process["warnings"][0]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_batch_of_copies_is_recorded_or_warned_of(tmp_path, recorded):
    writer = Writer().open(1000)
    writer.launch("solve", 1010, 1100, 100)
    batch = writer.call("cuMemcpyBatchAsync_v2", 1200)
    if recorded:
        writer.copy(1300, 100, 8 << 20, batch)
    warnings = process_of(tmp_path, writer.close(2000).exit())["warnings"]
    assert ["1 batch of copies" in each for each in warnings] == [True] * (not recorded)


@pytest.mark.parametrize("jump_ns", [1 << 61, 3600 * 10**9, -(10**9)])
def test_impossible_times_get_a_warning_and_no_finding(tmp_path, jump_ns):
    machine = Machine()
    machine.pause(2_000_000)
    machine.repeat(late_input)
    call = machine.call("cuLaunchKernel", 3)
    machine.writer.kernel("gemm_0", round(machine.host * 1000) + jump_ns, 1000, call)
    process = process_of(tmp_path, machine.finish())
    (warning,) = process["warnings"]
    assert warning.startswith("impossible times in window 1")
    assert (kinds(process), process["time"], process["steady"]) == ([], None, None)


def test_so_does_a_window_of_146_years(tmp_path):
    writer = Machine().repeat(late_input).writer.close((1 << 62) - 1)
    process = process_of(tmp_path, writer)
    assert "impossible times" in process["warnings"][0] and kinds(process) == []


def test_healthy_runs_get_none_of_these_warnings(tmp_path):
    assert process_of(tmp_path / "simulated", loop(healthy))["warnings"] == []
    for name in ("healthy", "loader", "item", "allocation", "pageable", "tiny"):
        assert lab.report_of(real(name, tmp_path))["processes"][0]["warnings"] == []


@pytest.mark.parametrize(("name", "slow"), [("ranks-healthy", []), ("ranks-slow", [[1]])])
def test_of_real_ranks_on_one_gpu_only_one_that_is_late_on_the_host_is_slow(tmp_path, name, slow):
    report = lab.report_of(real(name, tmp_path))
    assert [each["processes"] for each in report["findings"] if each["kind"] == "slow_rank"] == slow
    assert "communication" not in kinds(report)
    assert all("shares the GPU" in each["warnings"][0] for each in report["processes"])


@pytest.mark.parametrize(("uuids", "shared"), [("aa", True), ("ab", False)])
def test_ranks_that_take_turns_on_one_gpu_are_said_to_share_it(tmp_path, uuids, shared):
    def rank(number):
        def step(machine):
            machine.gpu = machine.host + 3000 * number
            machine.layers()
            machine.launch(NCCL, 100 + 3000 * (1 - number))
            machine.wait()

        writer = loop(step, rank=number, pid=number + 1)
        writer.event("device", device=0, model="H100", uuid=uuids[number])
        return writer

    report = report_of(tmp_path, rank(0), rank(1))
    assert kinds(report) == []
    assert [note.split(".")[0] for note in report["notes"]] == ["ranks 0-1 share a GPU"] * shared
