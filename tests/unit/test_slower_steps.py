"""The finding that a watched job's steps became slower."""

import math

import pytest

from support.simulated import NCCL
from support.synthetic import process_of, report_of
from support.watched import IN_WINDOW, NO_BUSY_SHARE, NO_KERNELS, SECOND
from support.watched_runs import GEMM, NORM, Loop, ranked, wall_of

STEP = {GEMM: 60, NORM: 20, None: 20}
MANY = {f"k{at}": 20 / (at + 1) for at in range(40)}


def scaled(factor, parts=STEP):
    return {name: ms * factor for name, ms in parts.items()}


def slower_of(folder, loop):
    process = process_of(folder, loop.finish())
    slower = process["watch"]["slower_steps"]
    assert [each["kind"] for each in process["findings"]] == ["slower_steps"] * bool(slower)
    return slower


def grown(slower):
    return [row["mangled"] for row in slower["grown"]]


def test_a_sudden_slowdown_says_when_how_much_and_which_kernel(tmp_path):
    loop = Loop(jitter=0.001).run(60, STEP).run(40, STEP | {GEMM: 90})
    slower = slower_of(tmp_path, loop)
    assert slower["sudden"] and abs(slower["step"] - 601) <= 10
    assert abs(slower["wall_ns"] - wall_of(60)) <= SECOND
    (row,) = slower["grown"]
    assert [row["before_ns"], row["after_ns"]] == pytest.approx([60e6, 90e6], rel=0.03)
    (finding,) = report_of(tmp_path)["findings"]
    assert finding["title"] == f"Steps became slower at step {slower['step']}"
    assert "from 100 ms to 130 ms" in finding["text"] and "gemm grew" in finding["text"]
    assert finding["saving_share"] == pytest.approx(30 / 130, abs=0.005)
    assert "for the slower steps only" in finding["text"]


def test_a_gradual_slowdown_is_found_with_its_beginning(tmp_path):
    loop = Loop().run(200, STEP).run(300, lambda done: STEP | {None: 20 + 50 * done})
    slower = slower_of(tmp_path, loop)
    assert (slower["sudden"], grown(slower)) == (False, [None])
    assert wall_of(190) < slower["wall_ns"] < wall_of(250)
    assert [slower["before_ns"], slower["after_ns"]] == pytest.approx([100e6, 145e6], rel=0.04)


@pytest.mark.parametrize("seed", range(10))
def test_only_the_kernel_that_grew_is_blamed(tmp_path, seed):
    loop = Loop(seed, 0.05).run(30, MANY).run(30, MANY | {"k7": 15})
    assert grown(slower_of(tmp_path, loop)) == ["k7"]


@pytest.mark.parametrize(
    "story",
    [
        lambda loop: loop.run(300, scaled(40)).run(300, scaled(40) | {GEMM: 4000}),
        lambda loop: loop.run(30, scaled(3)).run(60, STEP).run(60, STEP | {GEMM: 80}),
        lambda loop: loop.run(30, STEP).run(600, STEP | {GEMM: 80}),
        lambda loop: loop.run(600, STEP).run(40, STEP | {GEMM: 80}),
        lambda loop: loop.run(99, STEP).run(20, scaled(2)).run(99, STEP).run(99, STEP | {GEMM: 80}),
    ],
    ids=["long steps", "after warm-up", "early", "late", "after a slow spell"],
)
def test_a_slowdown_is_found_wherever_it_lies(tmp_path, story):
    assert grown(slower_of(tmp_path, story(Loop()))) == [GEMM]


def test_a_slowdown_is_found_across_evaluations_and_checkpoints(tmp_path):
    loop = Loop()
    for epoch in range(6):
        loop.fields["loop"] = 2 * epoch + 1
        loop.run(20, STEP | {GEMM: 60 if epoch < 3 else 80}).step({None: 4000})
        loop.fields["loop"] += 1
        loop.run(5, {NORM: 30}, launches=40)
    assert grown(slower_of(tmp_path, loop)) == [GEMM]


def test_without_samples_it_gives_the_step_times_alone(tmp_path):
    loop = Loop()
    loop.fields["flags"] = NO_BUSY_SHARE | NO_KERNELS
    slower = slower_of(tmp_path, loop.run(30, STEP).run(30, scaled(1.5)))
    assert (slower["sampled"], slower["grown"]) == (False, [])
    assert "too short to be sampled" in report_of(tmp_path)["findings"][0]["text"]


def test_the_jobs_finding_has_the_figures_of_the_rank_that_the_others_wait_for(tmp_path):
    loops = [
        Loop(rank, **ranked(rank)).run(30, STEP).run(30, STEP | change)
        for rank, change in enumerate([{NCCL: 41}, {GEMM: 98}, {NCCL: 41}])
    ]
    (finding,) = report_of(tmp_path, *(each.finish() for each in loops))["findings"]
    assert finding["processes"][0] == 1 and "gemm grew" in finding["text"]


def with_fields(loop, /, **fields):
    loop.fields |= fields
    return loop


def paused(loop, ms):
    loop.step({None: ms})
    return loop


def checkpoints(loop):
    loop.run(60, STEP)
    for _ in range(10):
        paused(loop.run(6, STEP), 3000)
    return loop


def spells(loop):
    for _ in range(4):
        loop.run(40, STEP).run(15, scaled(2))
    return loop


def fewer_requests(loop):
    for gap in [2000] * 30 + [4000] * 30:
        paused(loop.run(0.3, scaled(0.1)), gap)
    return loop


STORIES = {
    "a server gets fewer requests": fewer_requests,
    "warm-up": lambda loop: loop.run(30, lambda done: scaled(3 - 2 * done)).run(60, STEP),
    "another loop": lambda loop: with_fields(loop.run(60, STEP), loop=2).run(50, scaled(2)),
    "another period": lambda loop: loop.run(60, STEP).run(60, scaled(2), launches=200),
    "checkpoints begin": checkpoints,
    "one slow step": lambda loop: paused(loop.run(60, STEP), 20_000).run(2, STEP),
    "a stall": lambda loop: paused(loop.run(30, STEP), 300_000).run(30, STEP),
    "a window": lambda loop: with_fields(loop.run(40, STEP), flags=IN_WINDOW).run(40, scaled(2)),
    "long steps": lambda loop: loop.run(600, scaled(37)),
    "a spell that passes": lambda loop: loop.run(60, STEP).run(60, scaled(2)).run(20, STEP),
    "spells that recur": spells,
    "faster": lambda loop: loop.run(60, scaled(2)).run(60, STEP),
    "waves": lambda loop: loop.run(325, lambda done: scaled(1 + math.sin(20.4 * done) / 5)),
}


@pytest.mark.parametrize("story", STORIES)
def test_what_is_ordinary_is_no_slowdown(tmp_path, story):
    assert slower_of(tmp_path, STORIES[story](Loop())) is None


@pytest.mark.parametrize("seed", range(40))
def test_a_noisy_steady_run_is_no_slowdown(tmp_path, seed):
    loop = Loop(seed, jitter=[0.01, 0.1, 0.3, 0.6][seed % 4])
    rng, wander = loop.rng, 0
    size, memory = rng.choice([0.5, 3, 25]), rng.choice([0, 0.5, 0.8])
    for _ in range(rng.integers(25, 300)):
        wander = memory * wander + rng.normal(0, 0.04)
        loop.run(1, scaled(size * math.exp(wander)))
        if rng.random() < 0.05:
            paused(loop, rng.uniform(200, 8000))
    assert slower_of(tmp_path, loop) is None
