"""The slow rank is found from collectives, in windows and from watching alone."""

import pytest

from cushim.reports.text.summary import wrap_summary
from support.collectives import BROADCAST
from support.lockstep import Lockstep
from support.synthetic import report_of

DELAY = 30
both_ways = pytest.mark.parametrize("watched", [False, True], ids=["windows", "watched"])


def slow_ranks(folder, job, watched, **how):
    report = report_of(folder, *job.writers(watched, **how))
    return [each for each in report["findings"] if each["kind"] == "slow_rank"]


def layers(job, length, ranks=None):
    for layer in range(4):
        job.compute(length / 4, ranks, f"gemm_{layer}")


def data_parallel(job, _):
    layers(job, 40)
    job.collective(5)


def overlapped(job, _):
    """Each bucket waits for the same delay, which the step suffers once."""
    for _ in range(4):
        layers(job, 48)
        job.collective(3, overlaps=True)
    job.join()


def grid(job, _):
    """Tensor groups of 4, and data groups across them."""
    for _ in range(3):
        layers(job, 16)
        for first in range(0, len(job.everyone), 4):
            job.collective(1, job.everyone[first : first + 4])
    for place in range(4):
        job.collective(6, job.everyone[place::4], size=64 << 20)


def pipeline(job, _):
    """Two replicas of four stages, of which the last has more to do."""
    for replica in (job.everyone[:4], job.everyone[4:]):
        for path in (replica, replica[::-1]):
            for stage, following in zip(path, [*path[1:], None], strict=True):
                layers(job, 20 if stage == replica[-1] else 10, [stage])
                if following is not None:
                    job.send(1, replica, stage, following)
    for stage in range(4):
        job.collective(4, job.everyone[stage::4])


def planted(step, rank, when=lambda _: True):
    def with_pause(job, number):
        if when(number):
            job.pause(rank, DELAY)
        step(job, number)

    return with_pause


def steps(watched):
    return 150 if watched else 24


@both_ways
@pytest.mark.parametrize(
    ("step", "size", "culprit"),
    [
        (data_parallel, 2, 1),
        (data_parallel, 4, 0),
        (overlapped, 4, 2),
        (grid, 16, 6),
        (pipeline, 8, 4),
    ],
)
def test_a_straggler_is_named_with_its_delay(tmp_path, watched, step, size, culprit):
    job = Lockstep(size, jitter=0.05).repeat(planted(step, culprit), steps(watched))
    (finding,) = slow_ranks(tmp_path, job, watched)
    evidence = finding["evidence"]
    assert (finding["title"], finding["per_step"]) == (f"Rank {culprit} is slow", True)
    assert evidence["delay_ns"] == finding["saving_ns"] == pytest.approx(DELAY * 1e6, rel=0.2)
    assert evidence["always"]
    assert evidence["last"] > evidence["compared"] / 2
    assert "Its GPU idles" in finding["text"]


@both_ways
@pytest.mark.parametrize(("step", "size"), [(data_parallel, 2), (overlapped, 4), (grid, 16)])
@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_healthy_job_has_no_slow_rank(tmp_path, watched, step, size, seed):
    job = Lockstep(size, jitter=0.3, seed=seed).repeat(step, 40)
    assert not slow_ranks(tmp_path, job, watched)


def test_a_pipelines_longer_stage_is_no_slow_rank(tmp_path):
    assert not slow_ranks(tmp_path, Lockstep(8, jitter=0.1).repeat(pipeline, 100), watched=True)


def test_a_late_start_and_a_checkpoint_make_no_slow_rank(tmp_path):
    def step(job, number):
        if number in (0, 1, 40):
            job.pause(0, 400)
        data_parallel(job, number)

    assert not slow_ranks(tmp_path, Lockstep(4, jitter=0.1).repeat(step, 80), watched=True)


def test_the_root_of_broadcasts_that_nobody_waits_for_is_not_slow(tmp_path):
    def step(job, number):
        job.collective(0.1, function=BROADCAST)
        data_parallel(job, number)

    assert not slow_ranks(tmp_path, Lockstep(4, jitter=0.1).repeat(step, 80), watched=True)


@both_ways
def test_the_kernel_that_takes_longer_is_named(tmp_path, watched):
    def step(job, number):
        job.compute(5, [0, 2, 3], "scatter_rows")
        job.compute(5 + DELAY, [1], "scatter_rows")
        data_parallel(job, number)

    (finding,) = slow_ranks(tmp_path, Lockstep(4).repeat(step, steps(watched)), watched)
    (kernel,) = finding["evidence"]["longer_kernels"]
    assert (kernel["name"], kernel["extra_ns"]) == ("scatter_rows", pytest.approx(30e6, rel=0.1))
    assert "more in scatter_rows" in finding["text"]
    assert "idles" not in finding["text"]


def test_watching_names_the_line_at_which_the_late_host_stands(tmp_path):
    job = Lockstep(2, jitter=0.05).repeat(planted(data_parallel, 1), 400)
    (finding,) = slow_ranks(tmp_path, job, watched=True)
    assert finding["evidence"]["line"] == "train.py:14"
    assert "with its host at train.py:14" in finding["text"]


@pytest.mark.parametrize(
    ("when", "share"), [(lambda step: step % 2, 0.5), (lambda step: step >= 200, 1 / 3)]
)
def test_a_rank_that_is_late_in_some_steps_is_not_always_late(tmp_path, when, share):
    job = Lockstep(4, jitter=0.05).repeat(planted(data_parallel, 3, when), 300)
    (finding,) = slow_ranks(tmp_path, job, watched=True)
    assert finding["evidence"]["late_share"] == pytest.approx(share, abs=0.1)
    assert finding["evidence"]["delay_ns"] == pytest.approx(share * DELAY * 1e6, rel=0.2)
    assert "It is not always late" in finding["text"]


@both_ways
def test_nobody_is_blamed_for_a_straggler_whose_file_is_missing(tmp_path, watched):
    job = Lockstep(16, jitter=0.05).repeat(planted(grid, 6), steps(watched))
    assert not slow_ranks(tmp_path, job, watched, without={6})


def test_other_missing_files_do_not_hide_the_straggler(tmp_path):
    job = Lockstep(16, jitter=0.05).repeat(planted(grid, 6), 100)
    (finding,) = slow_ranks(tmp_path, job, watched=True, without={2, 5, 11})
    assert finding["title"] == "Rank 6 is slow"
    assert "have no recording here" in finding["text"]


def test_on_a_shared_gpu_only_a_late_host_is_slow(tmp_path):
    job = Lockstep(4, jitter=0.05).repeat(planted(data_parallel, 2), 60)
    (finding,) = slow_ranks(tmp_path / "late", job, watched=True, uuid="a")
    assert finding["title"] == "Rank 2 is slow"
    assert finding["evidence"]["delay_ns"] == pytest.approx(DELAY * 1e6, rel=0.2)

    def waits_for_its_turn(job, number):
        job.compute(6, [2])
        data_parallel(job, number)

    job = Lockstep(4, jitter=0.05).repeat(waits_for_its_turn, 200)
    assert slow_ranks(tmp_path / "own", job, watched=True)
    assert not slow_ranks(tmp_path / "shared", job, watched=True, uuid="a")


def takes_turns(job, _):
    """On an H200, four ranks that shared it ended a ring all-reduce 5 ms after one another."""
    layers(job, 4)
    job.ring(10, apart=5)
    job.collective(8, size=4)


@both_ways
@pytest.mark.parametrize(("size", "culprit"), [(4, 0), (4, 1), (4, 3), (8, 4)])
def test_ranks_that_end_in_turns_do_not_change_the_delay(tmp_path, watched, size, culprit):
    job = Lockstep(size, jitter=0.05, per_host=4)
    job.repeat(planted(takes_turns, culprit), steps(watched))
    (finding,) = slow_ranks(tmp_path, job, watched, uuid="a")
    assert finding["title"] == f"Rank {culprit} is slow"
    assert finding["evidence"]["delay_ns"] == pytest.approx(DELAY * 1e6, rel=0.05)


def test_the_clocks_of_cloned_hosts_are_not_taken_for_one(tmp_path):
    job = Lockstep(4, jitter=0.05).repeat(planted(data_parallel, 2), 60)
    (finding,) = slow_ranks(tmp_path, job, watched=False, uuid="a", cloned=True)
    assert finding["evidence"]["delay_ns"] == pytest.approx(DELAY * 1e6, rel=0.05)


@both_ways
def test_a_process_without_a_rank_goes_by_nccls(tmp_path, watched):
    job = Lockstep(4).repeat(planted(data_parallel, 2), steps(watched))
    report = report_of(tmp_path, *job.writers(watched, ranked=False, sizes=False))
    assert [(each["rank"], each["nccl_rank"]) for each in report["processes"]] == [
        (None, rank) for rank in range(4)
    ]
    assert "Rank 2 is slow" in [each["title"] for each in report["findings"]]
    assert not report["notes"]


def test_wraps_summary_names_the_straggler(tmp_path):
    job = Lockstep(2, jitter=0.05).repeat(planted(data_parallel, 1), 60)
    for rank, writer in enumerate(job.writers(watched=True)):
        writer.save(tmp_path, f"{rank}.cushim")
    assert "Finding: Rank 1 is slow." in wrap_summary([tmp_path], 120)
