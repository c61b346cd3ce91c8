"""What pauses, hangs and faults do to the figures of a watched process."""

import pytest

from cushim.cli import main
from support.synthetic import process_of
from support.watched import SECOND, Watched
from support.watched_runs import GEMM, NORM, Loop, end, fault, go_on, hang, stall, steady


@pytest.fixture
def reported(tmp_path, capsys):
    def report(writer):
        watch = process_of(tmp_path, writer)["watch"]
        assert main(["report", str(tmp_path)]) == 0
        return watch, capsys.readouterr().out

    return report


def shares(watch):
    return {row["mangled"]: row["share"] for row in watch["kernels"]}


@pytest.mark.parametrize("goes_on", [False, True])
def test_the_seconds_that_a_hang_touches_are_left_out(reported, goes_on):
    writer = steady(2)
    writer.time += SECOND // 10
    number = hang(writer, NORM, 0)
    writer.time -= SECOND // 10
    writer.second({GEMM: 60, NORM: 940}, 1, steps_us=100_000, longest_step_us=100_000)
    go_on(writer, 3, {NORM: 1000}, steps=0)
    if goes_on:
        writer.event("resumed", incident=number, duration_ns=3_800_000_000)
        go_on(writer, 5)
    watch, text = reported(end(writer))
    assert shares(watch) == {GEMM: 0.75, NORM: 0.25}
    assert watch["busy_share"] == watch["devices"][0]["whole_busy_share"] == 0.8
    assert watch["incident_ns"] == 4 * SECOND
    assert "leave out 4.00 s, the seconds that a hang or a fault touches" in text


@pytest.mark.parametrize("later_seconds", [0, 5])
def test_the_second_of_a_fault_is_left_out_and_later_work_counts(reported, later_seconds):
    writer = steady(2)
    fault(writer)
    writer.second({GEMM: 60, NORM: 150}, 1)
    watch, _ = reported(end(go_on(writer, later_seconds)))
    assert (shares(watch), watch["busy_share"]) == ({GEMM: 0.75, NORM: 0.25}, 0.8)
    assert watch["incident_ns"] == SECOND


def test_a_hang_in_the_first_second_leaves_no_shares_and_the_text_says_why(reported):
    writer = Watched()
    hang(writer, NORM, 5)
    watch, text = reported(end(writer))
    assert (watch["busy_share"], watch["kernels"]) == (None, [])
    assert "touches every second with work" in text and "too short" not in text


def test_a_stall_counts_as_idle_time(reported):
    writer = steady(6)
    stall(writer, 10)
    watch, _ = reported(end(go_on(writer, 6)))
    assert (watch["busy_share"], watch["incident_ns"]) == (0.4, 0)


def test_a_servers_waits_are_not_part_of_its_steps(reported):
    loop = Loop(jitter=0)
    for _ in range(3):
        loop.run(0.28, {GEMM: 7}).step({GEMM: 7, None: 4000})
    loop.step({None: 1000})
    watch, text = reported(loop.finish())
    assert [watch["steps"][key] for key in ("mean_ns", "p90_ns")] == pytest.approx([7e6, 7e6])
    assert "7.00 ms each without 3 pauses of 12.0 s in all" in text


def test_steps_that_are_all_long_are_no_pauses(reported):
    watch, _ = reported(Loop().run(10, {GEMM: 100}).run(30, {GEMM: 3000}).finish())
    assert watch["steps"]["pauses"] == 0


def test_steps_that_differ_get_their_mean_and_a_labelled_median(reported):
    watch, text = reported(end(go_on(go_on(Watched(), 15, steps=50), 15, steps=25)))
    assert watch["steps"]["mean_ns"] == pytest.approx(30e9 / 1125)
    assert "1,125 steps, 26.7 ms on average" in text and "median 20.0 ms" in text
