"""Findings: on real runs with a planted problem, and on simulated ones whose cure is known."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.analysis.base.intervals import Intervals
from cushim.analysis.findings import spans
from cushim.analysis.names.kinds import kind_of
from cushim.cli import main
from cushim.reports.text.summary import wrap_summary
from support import lab
from support.simulated import NCCL, Machine, healthy, late_input, loop, real
from support.synthetic import PAGEABLE, process_of, report_of


def kinds(owner):
    return [finding["kind"] for finding in owner["findings"]]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("healthy", []),
        ("loader", ["input"]),
        ("item", ["waits"]),
        ("allocation", ["allocation"]),
        ("pageable", ["pageable_copies"]),
        ("tiny", ["launches"]),
        ("ranks", ["slow_rank"]),
    ],
)
def test_a_real_run_gets_its_planted_problem_first(tmp_path, name, first):
    assert kinds(lab.report_of(real(name, tmp_path)))[:1] == first


@pytest.mark.parametrize("name", ["loader", "item", "pageable", "allocation"])
def test_a_real_saving_is_near_what_the_healthy_run_gains(tmp_path, name):
    sick, well = (lab.report_of(real(each, tmp_path)) for each in (name, "healthy"))
    gain = sick["processes"][0]["time"]["time_ns"] - well["processes"][0]["time"]["time_ns"]
    assert 0.5 * gain < sick["findings"][0]["saving_ns"] < 1.1 * gain


def reading_results(machine):
    machine.upload()
    for layer in range(30):
        machine.launch(f"gemm_{layer}", 100, cost=45)
        machine.item()
        machine.pause(20)


def pageable_input(machine):
    machine.upload(16 << 20, PAGEABLE)
    machine.layers()


def many_uploads(machine):
    healthy(machine)
    for _ in range(60):
        machine.upload(8, PAGEABLE)
        machine.pause(20)


def freeing(machine):
    healthy(machine)
    machine.wait("cuMemFree_v2")
    machine.call("cuMemAlloc_v2", 900)


def logging(machine):
    machine.upload()
    for layer in range(30):
        machine.launch(f"gemm_{layer}", 100)
        machine.pause(6000 * (layer == 15))


def slow_host(machine):
    machine.upload()
    machine.layers(cost=170)


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (late_input, "input"),
        (reading_results, "waits"),
        (pageable_input, "pageable_copies"),
        (many_uploads, "small_copies"),
        (freeing, "allocation"),
        (logging, "pauses"),
        (slow_host, "launches"),
    ],
)
def test_the_saving_is_what_the_cure_gains(tmp_path, step, kind):
    sick, well = (process_of(tmp_path / each.__name__, loop(each)) for each in (step, healthy))
    assert (kinds(sick), kinds(well)) == ([kind], [])
    gain = sick["time"]["time_ns"] - well["time"]["time_ns"]
    assert sick["findings"][0]["saving_ns"] == pytest.approx(gain, rel=0.1)
    parts = [*sick["time"]["working"].values(), *sick["time"]["idle"].values()]
    assert min(parts) >= 0 and sum(parts) == pytest.approx(sick["time"]["time_ns"])


def test_a_wait_that_costs_nothing_is_no_finding(tmp_path):
    def step(machine):
        healthy(machine)
        machine.item()

    assert kinds(process_of(tmp_path, loop(step))) == []


def test_a_host_that_is_slow_anyway_is_not_blamed_for_its_wait(tmp_path):
    def step(machine):
        machine.layers(length=3, cost=40)
        machine.item()

    assert kinds(process_of(tmp_path, loop(step))) == ["launches"]


def test_another_threads_waits_hold_no_launch_back(tmp_path):
    machine = Machine().repeat(slow_host)
    machine.writer.call("cuStreamSynchronize", 1_000_000, round(machine.host * 1000), thread=2)
    assert kinds(process_of(tmp_path, machine.finish())) == ["launches"]


def test_queued_kernels_that_are_too_short_are_not_put_down_to_the_host(tmp_path):
    def step(machine):
        correlation = machine.call("cuGraphLaunch", 5)
        for node in range(200):
            start = max(machine.gpu + 1, machine.host)
            machine.writer.kernel(f"k{node}", round(start * 1000), 2000, correlation, graph=1)
            machine.gpu = start + 2

    assert kinds(process_of(tmp_path, loop(step, 20))) == ["kernel_gaps"]


def test_one_stall_is_not_spread_over_all_steps_but_a_recurring_one_counts(tmp_path):
    def with_stalls(count):
        machine = Machine().repeat(healthy, 5)
        for _ in range(count):
            machine.pause(100_000)
            machine.repeat(healthy, 5)
        return kinds(process_of(tmp_path / str(count), machine.finish()))

    assert (with_stalls(1), with_stalls(4)) == ([], ["input"])


def test_set_up_before_the_loop_is_no_finding(tmp_path):
    machine = Machine()
    for weight in range(10):
        machine.pause(20_000)
        machine.upload(64 << 20, PAGEABLE)
        machine.launch(f"initialise_{weight}", 5)
    assert kinds(process_of(tmp_path, machine.repeat(healthy).finish())) == []


def test_kernels_with_no_record_do_not_look_like_an_idle_gpu(tmp_path):
    def step(machine):
        healthy(machine)
        machine.call("cuLaunchKernel", 3)
        machine.gpu += 5000
        machine.item()

    process = process_of(tmp_path, loop(step))
    assert process["unfinished"] and process["time"] is None and kinds(process) == []


def test_a_run_with_no_steps_gets_findings_for_its_windows(tmp_path):
    machine = Machine()
    machine.upload(1 << 30, PAGEABLE)
    machine.launch("solve", 50_000)
    (finding,) = process_of(tmp_path, machine.finish())["findings"]
    assert (finding["kind"], finding["per_step"]) == ("pageable_copies", False)
    assert finding["saving_ns"] == pytest.approx((1 << 30) / 8, rel=0.01)


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_sample_of_a_long_run_gives_the_figures_of_the_whole(tmp_path, monkeypatch, has_steps):
    if not has_steps:
        monkeypatch.setattr("cushim.analysis.steps.figures.find_steps", lambda _: None)
    writer = loop(lambda machine: machine.layers(length=30, cost=80), 100)
    whole = process_of(tmp_path, writer)
    monkeypatch.setattr(spans, "_SAMPLE", 1000)
    sample = process_of(tmp_path, writer)
    assert bool(whole["steps"]) == has_steps and sample["time"] != whole["time"]
    shares = [each["findings"][0]["saving_share"] for each in (whole, sample)]
    assert shares[1] == pytest.approx(shares[0], rel=0.02)


def job(folder, computing, communicating):
    """Every rank's all-reduce ends when the slowest rank's does."""

    def rank(number, length):
        def step(machine):
            machine.layers(length)
            machine.launch(NCCL, 30 * (max(computing) - length) + communicating)

        return loop(step, rank=number, pid=number + 1)

    return report_of(folder, *(rank(number, length) for number, length in enumerate(computing)))


def test_ranks_that_wait_for_a_slow_one_are_not_told_to_overlap_their_communication(tmp_path):
    report = job(tmp_path, [100, 100, 150, 100], communicating=50)
    (finding,) = report["findings"]
    assert (finding["title"], finding["processes"]) == ("Rank 2 is slow", [2])
    assert finding["saving_ns"] == pytest.approx(30 * 50_000, rel=0.02)


def test_communication_that_every_rank_waits_for_is_not_overlapped(tmp_path):
    (finding,) = job(tmp_path, [100, 101, 100], communicating=1000)["findings"]
    assert finding["kind"] == "communication" and sorted(finding["processes"]) == [0, 1, 2]
    assert finding["saving_ns"] == pytest.approx(1_000_000, rel=0.01)


def test_communication_behind_computation_is_no_finding(tmp_path):
    def step(machine):
        start = round(max(machine.gpu, machine.host) * 1000)
        machine.writer.kernel(NCCL, start, 2_500_000, machine.call("cuLaunchKernel", 3), stream=8)
        machine.layers()

    assert kinds(process_of(tmp_path, loop(step))) == []


def test_the_summary_and_the_table_show_the_same_findings(tmp_path, capsys):
    folder = tmp_path / "out"
    report = report_of(folder, loop(healthy, rank=0), loop(late_input, rank=1, pid=101))
    assert main(["report", str(folder)]) == 0
    assert sorted(kinds(report)) == ["input", "slow_rank"]
    for text in (capsys.readouterr().out, wrap_summary([folder], 80)):
        words = " ".join(text.split())
        assert "Finding: Input is late on rank 1. Could save up to" in words
        assert all(finding["text"] in words for finding in report["findings"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT", "matmul"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16", "convolution"),
        ("fmha_cutlassF_f32_aligned_64x64_rf_sm80", "attention"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_bprop", "attention"),
        ("triton_poi_fused_convolution_relu_0", "elementwise"),
        ("_Z18elementwise_kernelI7ConvertEvT_", "elementwise"),
        ("_Z22vectorized_layer_normPf", "reduction"),
        ("_Z4stepP13gemm_argument", "other"),
        (NCCL, "communication"),
    ],
)
def test_kernels_are_sorted_into_kinds_by_name(name, kind):
    assert kind_of(name) == kind


_PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(_PAIRS, _PAIRS)
def test_intervals_behave_as_sets_of_instants(first, second):
    def instants(pairs):
        return {instant for start, end in pairs for instant in range(start, end)}

    a, b, one, other = Intervals.of(first), Intervals.of(second), instants(first), instants(second)
    assert a.length_within(b) == len(one & other)
    for found, wanted in ((a | b, one | other), (a & b, one & other), (a - b, one - other)):
        assert instants(zip(found.starts, found.ends, strict=True)) == wanted
        assert found.length == len(wanted) and np.all(found.starts[1:] > found.ends[:-1])


def test_with_python_stacks_a_finding_names_the_users_line(tmp_path):
    def step(machine):
        main = ("/job/train.py", "main")
        library = ("/env/lib/python3.12/site-packages/torch/_tensor.py", "__float__", 7)
        for layer in range(30):
            machine.launch(f"gemm_{layer}", 100, 45, stack=machine.writer.stack((*main, 40)))
            machine.item(stack=machine.writer.stack((*main, 41), library))

    loop(step, measure="gpu,python").save(tmp_path)
    assert "Mostly at train.py:41 in main." in " ".join(wrap_summary([tmp_path], 80).split())


def test_the_csv_has_each_finding(tmp_path, capsys):
    assert main(["report", str(loop(late_input).save(tmp_path)), "--format", "csv"]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    (row,) = (each for each in rows if each["section"] == "findings")
    assert row["name"] == "input" and float(row["saving_ns"]) > 5e6 and "idles" in row["text"]
