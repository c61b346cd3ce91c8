"""Headline figures are those of steady steps, and a kernel is charged only for its own time."""

import csv
import io

import pytest

from cushim.cli import main
from cushim.reports.text.summary import wrap_summary
from support import lab
from support.simulated import Machine, healthy, real
from support.synthetic import BEGINS_STEP, TRACED, Writer, process_of

MAIN = ("/job/train.py", "main")


def with_set_up_and_shutdown(**process):
    machine = Machine(**process)
    for trial in range(5):
        machine.launch(f"autotune_{trial}", 50_000)
        machine.wait()
        machine.pause(1_000_000)
    machine.repeat(healthy).wait()
    machine.pause(500_000)
    machine.call("cuMemFree_v2", 100)
    return machine.finish()


def test_the_summary_is_about_steady_steps_and_old_keys_about_the_whole(tmp_path):
    process = process_of(tmp_path, with_set_up_and_shutdown())
    assert process["devices"][0]["busy_share"] < 0.06
    assert process["kernels"][0]["name"].startswith("autotune")
    steady = process["steady"]
    assert steady["devices"][0]["busy_share"] > 0.98
    assert {row["count"] for row in steady["kernels"] + steady["copies"]} == {steady["steps"]}
    summary = wrap_summary([tmp_path], 100)
    assert "autotune" not in summary and "gemm_" in summary
    assert "GPU 0 busy 99.0%" in summary and "in 11 steady steps, 4.9% of the whole" in summary


def test_so_is_the_summary_of_several_ranks_and_the_csv_has_both(tmp_path, capsys):
    for rank in range(2):
        with_set_up_and_shutdown(rank=rank, pid=rank + 1).save(tmp_path, f"{rank}.cushim")
    summary = wrap_summary([tmp_path], 100)
    assert summary.count("busy 99.0% in 11 steady steps") == 2 and "autotune" not in summary
    assert main(["report", str(tmp_path), "--format", "csv", "--rank", "0", "--top", "1"]) == 0
    rows = {row["section"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}
    assert (rows["kernels"]["name"], rows["steady_kernels"]["count"]) == ("autotune_0", "11")


@pytest.mark.parametrize("count", [3, 12])
def test_shutdown_is_not_the_slowest_step(tmp_path, count):
    def step(machine):
        machine.launch("first", 10, flags=TRACED | BEGINS_STEP)
        machine.layers()

    machine = Machine().repeat(step, count)
    machine.pause(500_000)
    steps = process_of(tmp_path, machine.finish())["steps"]
    assert (steps["count"], steps["warm_up"]) == (count, 0)
    assert steps["slowest"] < count and steps["max_ns"] < 3_100_000


def test_windows_of_set_up_are_left_out_where_there_are_no_steps(tmp_path):
    writer = Writer().open(1000, "steady")
    writer.launch("load", 1100, 1200, 5000)
    writer.close(900_000, "step:3").event("set_up", first=1, last=1)
    writer.open(1_000_000, "steady").launch("solve", 1_000_010, 1_000_100, 800)
    writer.close(1_001_000).exit(1_001_000).save(tmp_path)
    summary = wrap_summary([tmp_path], 100)
    assert "busy 80.0%: 800 ns of 1.00 us after set-up" in summary and "load" not in summary


def test_steps_that_ran_before_cupti_came_are_neither_steady_nor_typical(tmp_path):
    machine = Machine()
    machine.repeat(lambda _: machine.call("cuLaunchKernel", 50, flags=BEGINS_STEP), 20)
    came = round(machine.host * 1000)
    machine.writer.event("attach", window=1, start_ns=came, end_ns=came, wanted_ns=1)
    for _ in range(6):
        machine.launch("solve", 1000, flags=TRACED | BEGINS_STEP)
        machine.wait()
    process = process_of(tmp_path, machine.finish())
    steps = process["steps"]
    assert (steps["count"], process["steady"]["steps"]) == (26, 5)
    assert steps["min_ns"] > 1_000_000 and steps["typical"]["step"] > 20


@pytest.mark.parametrize("after", [6, 12])
def test_a_line_that_runs_once_has_no_figure_per_step(tmp_path, after):
    machine = Machine(measure="gpu,python")
    for step in range(1, 13):
        machine.layers(stack=machine.writer.stack((*MAIN, 40)))
        if step == after:
            machine.wait(stack=machine.writer.stack((*MAIN, 50)))
    lines = process_of(tmp_path, machine.finish())["python"]["lines"]
    per_step = {row["line"]: (row["gpu_ns_per_step"], row["wait_ns_per_step"]) for row in lines}
    assert per_step == {40: (3_000_000, 0), 50: (0, 0)}
    (sentence,) = (each for each in wrap_summary([tmp_path], 100).split("\n") if "waited" in each)
    assert sentence.endswith("in 1 call")


def test_a_real_dependent_launch_is_not_charged_for_its_wait(tmp_path, capsys):
    folder = real("pdl", tmp_path)
    (process,) = lab.report_of(folder)["processes"]
    for heavy, light in (process["kernels"], process["steps"]["typical"]["kernels"]):
        assert (heavy["name"], light["name"]) == ("heavy(int*)", "light(int*)")
        assert light["share"] > 0.5 and light["own_share"] == pytest.approx(0.023, abs=0.002)
    assert main(["report", str(folder)]) == 0
    for text in (capsys.readouterr().out, wrap_summary([folder], 100)):
        assert {line.split()[0] for line in text.split("\n") if "light" in line} <= {"2.3%", "2.4%"}


def test_own_time_counts_only_waits_within_one_stream_of_one_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("cushim.analysis.base.grouping.blocks.__defaults__", (2,))
    writer = Writer().open(1000)
    for name, start, end, where in (
        ("third", 1300, 2150, {}),
        ("first", 1100, 2000, {}),
        ("second", 1200, 2100, {}),
        ("never waits", 1400, 1500, {}),
        ("other stream", 1150, 2050, {"stream": 8}),
        ("other gpu", 1160, 2060, {"device": 1}),
    ):
        writer.kernel(name, start, end - start, writer.call("cuLaunchKernel", 1010), **where)
    rows = process_of(tmp_path, writer.close(5000).exit())["kernels"]
    assert {row["name"]: row["own_ns"] for row in rows} == {
        "first": 900,
        "second": 100,
        "third": 50,
        "never waits": 100,
        "other stream": 900,
        "other gpu": 900,
    }


def test_findings_and_python_lines_go_by_own_time_too(tmp_path):
    machine = Machine(measure="gpu,python")
    for step in range(12):
        start = 2_000_000 + step * 1_001_000
        for name, line, offset, length in (
            ("ncclDevKernel_X", 7, 0, 900_000),
            ("gemm", 8, 9, 10**6),
        ):
            call = machine.call("cuLaunchKernel", 3, stack=machine.writer.stack((*MAIN, line)))
            machine.writer.kernel(name, start + offset, length, call)
        machine.gpu = (start + 10**6) / 1000
    process = process_of(tmp_path, machine.finish())
    assert process["findings"][0]["kind"] == "communication"
    first, second = process["python"]["lines"]
    assert (first["line"], round(first["own_share"], 2)) == (7, 0.9)
    assert second["gpu_ns"] > first["gpu_ns"]
