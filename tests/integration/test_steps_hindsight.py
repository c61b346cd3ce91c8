"""Steps as `cushim report` finds them, in real sequences and in made-up ones."""

import csv
import io
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.analysis.steps.cycles import median
from cushim.analysis.steps.find import NO_STEP, find_steps
from cushim.cli import main
from cushim.recording.find import find
from cushim.recording.read import read
from support import loops
from support.loops import BACKWARD, FORWARD, LAYER, OPTIMIZER, TRAIN, WAIT, made_up, recorded
from support.synthetic import Writer, process_of


def steps_of(folder, rows, **how):
    return process_of(folder, recorded(rows, **how))["steps"]


@pytest.mark.parametrize("name", loops.REAL)
def test_a_real_loop_has_its_true_period(tmp_path, name):
    rows = loops.real(name)
    starts = loops.step_starts(rows)
    steps = steps_of(tmp_path, rows)
    assert steps["launches_per_step"] == loops.true_period(rows)
    assert len(starts) - 3 <= steps["count"] <= len(starts)
    assert steps["micro_batches"] == loops.MICRO_BATCHES.get(name, 1)
    assert steps["warm_up"] <= 4


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("rollouts", "14 steps, each with 16 turns of 241 launches, each with 4 turns of 40"),
        ("gnn", "40 steps, each with 4 turns of 35 launches\n"),
        ("gan", "13 steps, each with 5 turns of 225 launches"),
        ("plain", "24 steps, each with 8 turns of 76 launches\n"),
    ],
)
def test_the_report_names_the_levels(tmp_path, capsys, name, line):
    recorded(loops.real(name)).save(tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    assert f"Levels: {line}" in capsys.readouterr().out


@pytest.mark.parametrize("pace", [0.005, 1.0, 12.0])
@pytest.mark.parametrize(("bursts", "period"), [(4, None), (8, 10), (30, 10)])
def test_ten_launches_of_one_kernel_and_a_wait_are_never_ten_steps(tmp_path, pace, bursts, period):
    steps = steps_of(tmp_path, made_up([[1] * 10, WAIT, 50.0] * bursts, pace=pace))
    assert (steps and steps["launches_per_step"]) == period


def test_a_shape_that_adds_a_launch_to_an_early_step_loses_no_step(tmp_path):
    def step(*extra):
        return [10, *extra, LAYER[1:], LAYER * 3, 4, 5, BACKWARD, OPTIMIZER, WAIT]

    steps = steps_of(tmp_path, made_up(step() * 2, step(99), step() * 9))
    assert (steps["count"], steps["launches_outside"]) == (12, 0)


@pytest.mark.parametrize("loop", [[TRAIN, WAIT] * 8, [1, 2, 3, 5.0] * 40], ids=["rich", "plain"])
def test_a_loop_that_is_little_of_the_window_gives_no_figure_per_step(tmp_path, loop):
    rest = [[kernel, 0.5] for kernel in range(1000, 7000)]
    process = process_of(tmp_path, recorded(made_up(loop, rest)))
    assert (process["steps"], process["steady"], process["time"]["steps"]) == (None, None, 0)
    (warning,) = process["warnings"]
    assert warning.startswith("no figure per step is given: a loop of")


def test_steps_after_long_set_up_still_give_figures(tmp_path):
    set_up = [[kernel, 0.5] for kernel in range(1000, 7000)]
    assert steps_of(tmp_path, made_up(set_up, [TRAIN, WAIT] * 8))["count"] == 8


def test_a_rank_that_is_late_and_one_that_waits_for_it_name_the_same_step(tmp_path):
    def ranks_steps(rank, stalled):
        rows = made_up([TRAIN, WAIT] * 6, stalled, [TRAIN, WAIT] * 6)
        return steps_of(tmp_path / str(rank), rows, rank=rank)

    late, waiting = (
        ranks_steps(0, [900.0, TRAIN, WAIT]),
        ranks_steps(1, [FORWARD, BACKWARD, 900.0, OPTIMIZER, WAIT]),
    )
    assert late["slowest"] == waiting["slowest"] == 7
    assert late["max_ns"] == pytest.approx(waiting["max_ns"], rel=0.001)


def test_a_last_step_that_a_kernel_held_up_is_not_taken_for_shutdown(tmp_path):
    writer = Writer().open(1)
    for launch in range(120):
        start = 1000 + launch * 10_000
        writer.launch(f"k{launch % 12}", start, start + 500, 10**9 if launch == 119 else 5000)
        if launch % 12 == 11:
            writer.call(WAIT, start + 100, 6000)
    steps = process_of(tmp_path, writer.close(2 * 10**9).exit(2 * 10**9))["steps"]
    assert (steps["slowest"], steps["max_ns"] > 10**9) == (10, True)


@pytest.mark.parametrize("name", ["plain", "accumulate", "ragged"])
def test_steps_begin_where_the_loop_body_does(tmp_path, name):
    rows = loops.real(name)
    recorded(rows).save(tmp_path)
    recording = read(find([tmp_path]).sources[0])
    steps = find_steps(recording)
    assert steps.launches.tolist() == np.diff(loops.step_starts(rows)).tolist()
    assert steps.warm_up.tolist() == [True] + [False] * 23
    assert steps.at(steps.start_ns).tolist() == list(range(24))
    assert steps.at(np.array([0, steps.end_ns[-1]])).tolist() == [NO_STEP, NO_STEP]
    assert np.bincount(steps.of_call[steps.of_call != NO_STEP]).tolist() == steps.launches.tolist()


@pytest.mark.parametrize("name", loops.MADE_UP)
def test_a_made_up_program_has_its_period_or_no_steps(tmp_path, name):
    make, period = loops.MADE_UP[name]
    rows = make()
    steps = steps_of(tmp_path, rows)
    if period is None:
        assert steps is None
    else:
        assert steps["launches_per_step"] in (period if isinstance(period, range) else [period])
        assert abs(steps["count"] - (len(loops.step_starts(rows)) - 1)) <= 1
        assert steps["micro_batches"] == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_model_of_any_make_has_its_period(tmp_path, seed):
    rows, period = loops.any_program(seed)
    steps = steps_of(tmp_path, rows)
    assert (steps["launches_per_step"], steps["micro_batches"]) == (period, 1)
    assert steps["count"] in (13, 14)


@pytest.mark.parametrize("size", [2, 3, 8])
def test_micro_batches_are_told_from_steps(tmp_path, size):
    rows = made_up([[FORWARD, BACKWARD, WAIT] * size, OPTIMIZER] * 6)
    steps = steps_of(tmp_path, rows)
    assert (steps["launches_per_step"], steps["micro_batches"]) == (140 * size + 5, size)


def test_an_optimizers_name_decides_what_the_launches_cannot(tmp_path):
    rows = made_up([[FORWARD, BACKWARD, WAIT] * 16, 30] * 5)
    assert steps_of(tmp_path / "a", rows)["micro_batches"] == 1
    named = steps_of(tmp_path / "b", rows, name=lambda k: "fused_adam" if k == 30 else f"k{k}")
    assert (named["launches_per_step"], named["micro_batches"]) == (16 * 140 + 1, 16)


def test_frequent_logging_is_no_optimizer_where_each_step_has_one(tmp_path):
    rows = made_up([[TRAIN, WAIT] * 4, 41, 42, 43, 44, 45] * 6)
    steps = steps_of(tmp_path, rows, name=lambda k: "fused_adam" if k == 30 else f"k{k}")
    assert steps["launches_per_step"] == 145


@pytest.mark.parametrize("functor", ["LpNormFunctor", "BinaryOpScalarTensorFunctor"])
def test_clipping_each_examples_gradient_is_no_update(tmp_path, functor):
    names = {29: f"multi_tensor_apply_kernel<{functor}>", 30: "multi_tensor_apply_kernel<Sgd>"}
    rows = made_up([[FORWARD, BACKWARD, 29, WAIT] * 12, 30] * 5)
    steps = steps_of(tmp_path, rows, name=lambda k: names.get(k, f"k{k}"))
    assert (steps["launches_per_step"], steps["micro_batches"]) == (12 * 141 + 1, 12)


def test_evaluation_is_in_no_step(tmp_path):
    steps = steps_of(tmp_path, loops.MADE_UP["evaluation"][0]())
    assert (steps["count"], steps["launches_outside"]) == (32, 4 * 6 * 77)
    assert steps["max_ns"] == pytest.approx(steps["median_ns"], rel=0.02)


def test_nor_is_evaluation_that_outweighs_training(tmp_path):
    steps = steps_of(tmp_path, made_up([loops.UPDATING * 5, [FORWARD, WAIT] * 40] * 4))
    assert (steps["count"], steps["launches_outside"]) == (20, 4 * 40 * 77)


def test_forward_passes_of_a_varying_number_are_no_steps(tmp_path):
    passes = [3, 1, 4, 2, 2, 4, 1, 3, 1, 1, 4, 2, 3, 1, 2, 4]
    rows = made_up([[range(50, 60), FORWARD * (each - 1), loops.UPDATING] for each in passes])
    assert steps_of(tmp_path, rows)["count"] == 16


def test_a_servers_steps_are_its_graphs_and_not_the_stretches_between_prompts(tmp_path):
    gaps = [4, 3, 5, 4, 2, 6, 4, 3, 5, 4] * 2
    turns = [
        [FORWARD, 40, 41, 42, WAIT, [[-1 - n % 4, 40, 41, 42, WAIT] for n in range(gap)]]
        for gap in gaps
    ]
    assert steps_of(tmp_path, made_up(turns))["launches_per_step"] == 4


def test_steps_are_found_from_calls_alone_where_they_are_exact(tmp_path):
    steps = steps_of(tmp_path / "a", loops.real("plain"), name=None)
    assert (steps["launches_per_step"], steps["typical"]) == (992, None)
    assert steps_of(tmp_path / "b", loops.MADE_UP["at random"][0](), name=None) is None


def test_the_figures_of_a_loop_bound_by_the_host(tmp_path):
    pauses = [50.0, *[1.27] * 8, 9.27, *[1.27] * 10]
    steps = steps_of(
        tmp_path, made_up([[1, pause, TRAIN[0][1:], TRAIN[1:], WAIT] for pause in pauses])
    )
    assert (steps["count"], steps["warm_up"], steps["warm_up_ns"]) == (20, 1, 50_730_000)
    assert (steps["median_ns"], steps["max_ns"], steps["slowest"]) == (2_000_000, 10_000_000, 10)
    typical = steps["typical"]
    assert (typical["busy_ns"], typical["idle_ns"]) == (145_000, 1_855_000)
    assert [(row["name"], row["count"]) for row in typical["kernels"][:2]] == [
        ("kernel_12", 18),
        ("kernel_21", 18),
    ]


def test_a_loop_that_never_waits_is_timed_by_the_gpu(tmp_path):
    steps = steps_of(tmp_path, made_up([TRAIN] * 20), duration=100_000)
    assert steps["median_ns"] == steps["typical"]["busy_ns"] == 14_500_000
    assert steps["typical"]["idle_ns"] == 0


def test_the_table_and_the_csv_show_the_steps(tmp_path, capsys):
    recorded(loops.real("accumulate")).save(tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    table = capsys.readouterr().out
    assert "Steps: 24 steps of 4,157 launches in 4 micro-batches" in table
    assert "Warm-up: 1 step, 2.1" in table
    assert "Top kernels of a typical step" in table
    assert main(["report", str(tmp_path), "--format", "csv"]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row["launches_per_step"] for row in rows if row["section"] == "steps"] == ["4157"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_the_median_of_lengths_is_the_lower_middle_one(lengths):
    assert median(np.array(lengths)) == statistics.median_low(lengths)
