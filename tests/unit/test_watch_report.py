"""Reading a watched recording, and its figures in the report and the summary."""

import csv
import io
from contextlib import ExitStack

import pytest

from cushim.cli import main
from cushim.recording import slabs, tail
from cushim.recording.find import find
from cushim.recording.read import read
from cushim.reports.text.summary import wrap_summary
from support.simulated import AWKWARD, real
from support.synthetic import process_of, report_of, training_run
from support.watched import IN_WINDOW, NO_BUSY_SHARE, NO_KERNELS, SECOND, SECONDS, Watched
from support.watched_runs import GEMM, MIX, NORM, Loop, end, go_on, idle, ranked, save_parts, steady

TOO_SHORT = NO_BUSY_SHARE | NO_KERNELS
CHUNK = 216


def source_of(folder):
    (source,) = find([folder]).sources
    return source


def texts(folder, capsys):
    assert main(["report", str(folder)]) == 0
    return capsys.readouterr().out, wrap_summary([folder], 200)


def with_window():
    writer = go_on(steady(10), 1, flags=IN_WINDOW)
    start = writer.time - SECOND // 2
    writer.open(start, "manual").launch("traced", start + 10, start + 20, 500)
    return end(go_on(writer.close(start + 1000, "manual"), 10))


def test_the_figures_of_a_steady_run(tmp_path):
    process = process_of(tmp_path, end(steady()))
    watch = process["watch"]
    assert (process["warnings"], process["findings"], process["incidents"]) == ([], [], [])
    assert (watch["busy_share"], watch["launches"], watch["duration_ns"]) == (0.8, 20_000, 20e9)
    assert (watch["steps"]["count"], watch["steps"]["median_ns"]) == (200, 1e8)
    rows = [(row["name"], row["mangled"], row["share"], row["samples"]) for row in watch["kernels"]]
    assert rows == [("gemm(float*, int)", GEMM, 0.75, 6000), (NORM, NORM, 0.25, 2000)]
    assert watch["series"]["step_ns"] == [10**8] * 20


def test_a_process_that_was_not_watched_has_no_such_figures(tmp_path):
    assert process_of(tmp_path, training_run())["watch"] is None
    assert len(read(source_of(tmp_path)).seconds) == 0


def test_shares_are_of_all_work_and_rows_that_were_left_over_count(tmp_path):
    writer = go_on(Watched(), 10, work_us=1_000_000)
    writer.second({"rare": 500}, 0, {}, duration_us=0, work_us=0)
    kernels = process_of(tmp_path, end(writer))["watch"]["kernels"]
    assert [row["share"] for row in kernels] == [0.6, 0.2, 0.05]


def test_sampled_shares_are_near_the_truth_though_rows_are_few(tmp_path):
    parts = {f"k{at}": 20 / (at + 1) for at in range(60)}
    work = sum(parts.values())
    watch = process_of(tmp_path, Loop().run(12, parts | {None: work / 4}).finish())["watch"]
    shares = {row["name"]: row["share"] for row in watch["kernels"]}
    assert all(abs(shares[name] - parts[name] / work) < 0.015 for name in list(parts)[:10])
    assert watch["busy_share"] == pytest.approx(0.8, abs=0.02)


def test_idle_time_around_the_loop_is_not_in_the_headline_and_the_text_says_so(tmp_path, capsys):
    writer = end(idle(go_on(idle(Watched(), 60), 20), 20))
    watch = process_of(tmp_path, writer)["watch"]
    assert (watch["busy_share"], watch["devices"][0]["whole_busy_share"]) == (0.8, 0.16)
    for text in texts(tmp_path, capsys):
        assert "busy 80.0% of 18.0 s in the main loop" in text
        assert "16.0% of the whole 100 s" in text and "too low" not in text


def test_the_busy_share_of_a_loop_that_fills_none_of_its_seconds_is_doubted(tmp_path, capsys):
    """This real loop keeps the GPU busy for 0.8 s of its 1 s, across the end of a second."""
    assert main(["report", str(real("healthy-watch", tmp_path))]) == 0
    text = capsys.readouterr().out
    assert "busy 39.7% of 2.01 s" in text and "so it may be far too low" in text


def test_a_short_run_that_is_busy_throughout_is_not_doubted(tmp_path, capsys):
    writer = end(go_on(Watched(), 3, {"gemm": 990}))
    watch = process_of(tmp_path, writer)["watch"]
    assert watch["span"]["has_edges"] and watch["busy_share"] == pytest.approx(0.99)
    assert not any("too low" in text for text in texts(tmp_path, capsys))


def test_calls_says_that_watching_records_none(tmp_path, capsys):
    main(["calls", str(real("healthy-watch", tmp_path))])
    (warning,) = capsys.readouterr().err.splitlines()
    assert "watching records no calls" in warning


def test_a_loop_of_set_up_does_not_stand_for_a_server(tmp_path):
    writer = go_on(steady(2), 50, {GEMM: 300}, steps=0, launches=500)
    watch = process_of(tmp_path, end(writer))["watch"]
    assert (watch["span"]["of"], round(watch["busy_share"], 1)) == ("work", 0.3)


def test_each_gpu_has_its_share_and_the_busiest_stands_for_the_process(tmp_path):
    writer = go_on(go_on(Watched(), 1, busy={3: 900}), 9, busy={0: 0, 3: 900})
    watch = process_of(tmp_path, end(writer))["watch"]
    assert [(each["device"], each["busy_share"]) for each in watch["devices"]] == [(0, 0), (3, 0.9)]
    assert watch["busy_share"] == 0.9


def test_kernels_that_are_mostly_too_short_get_no_figure(tmp_path, capsys):
    writer = go_on(steady(3), 10, {}, busy={0: 3}, flags=TOO_SHORT)
    watch = process_of(tmp_path, end(idle(writer, 100)))["watch"]
    assert (watch["busy_share"], watch["work_ns"], watch["kernels"]) == (None, None, [])
    assert watch["devices"][0]["whole_busy_share"] is None
    assert watch["series"]["busy_share"][2:4] == [0.8, None]
    for text in texts(tmp_path, capsys):
        assert "too short to be sampled" in text and "%" not in text.replace("80%", "")
        assert "130 steps, 100 ms each" in text


def test_figures_say_what_part_they_cover(tmp_path, capsys):
    writer = go_on(go_on(steady(9), 5, {}, busy={0: 3}, flags=TOO_SHORT), 8)
    watch = process_of(tmp_path, end(writer))["watch"]
    assert [watch[key] for key in ("busy_share", "busy_coverage", "kernel_coverage")] == [
        0.8,
        0.75,
        0.75,
    ]
    assert all("for 25.0% of that time" in text for text in texts(tmp_path, capsys))


@pytest.mark.parametrize("seconds", [0, 1, 20])
def test_nothing_is_said_of_windows_that_nobody_asked_for(tmp_path, capsys, seconds):
    writer = steady(seconds, measure="calls")
    writer.event("unfired", trigger="manual", role="start", count=0)
    end(writer).save(tmp_path)
    for text in texts(tmp_path, capsys):
        assert "watched" in text
        assert not any(word in text for word in ("window", "Warning", "--measure"))


def test_a_trigger_that_was_given_is_still_explained(tmp_path):
    (warning,) = process_of(tmp_path, end(steady(start="launch:999999")))["warnings"]
    assert warning.startswith("no window opened")


def test_seconds_and_windows_are_reported_side_by_side(tmp_path, capsys):
    with_window().save(tmp_path)
    report, summary = texts(tmp_path, capsys)
    assert "Sampled kernels" in report and "traced" in report
    assert "watched for 21.0 s, 21,000 launches; 1 window" in summary


@pytest.mark.parametrize(
    ("options", "seconds", "kernels"),
    [(["--window", "1"], 1, 2), (["--kernel", "gemm"], 21, 1), (["--top", "1"], 21, 1)],
)
def test_filters_apply_to_the_seconds(tmp_path, capsys, options, seconds, kernels):
    with_window().save(tmp_path)
    assert main(["report", str(tmp_path), "--format", "csv", *options]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["total_ns"] for row in rows if row["section"] == "watch"] == [str(seconds * SECOND)]
    shares = [row["share"] for row in rows if row["section"] == "watch_kernels"]
    assert shares == ["0.75", "0.25"][:kernels]


def test_ranks_get_a_line_each_and_one_table(tmp_path):
    report_of(tmp_path, *(end(steady(**ranked(rank))) for rank in range(3)))
    summary = wrap_summary([tmp_path], 200)
    assert summary.count("200 steps, 100 ms each, GPU busy 80.0%") == 3
    assert summary.count("gemm") == 1 and "24,000 samples" in summary


def test_a_kernels_name_stays_text(tmp_path, capsys):
    end(steady(kernels=dict.fromkeys([*AWKWARD, "=1+1", "\x1b[2J"], 50))).save(tmp_path)
    assert not any("\x1b" in text for text in texts(tmp_path, capsys))
    assert main(["report", str(tmp_path), "--format", "csv"]) == 0
    assert ",'=1+1," in capsys.readouterr().out


def test_every_reader_gives_the_seconds_of_the_parts_that_are_left(tmp_path, monkeypatch):
    save_parts(tmp_path, Watched(), parts=3, seconds=300, first=4)
    monkeypatch.setattr(slabs, "WHOLE_BYTES", -1)
    source = source_of(tmp_path)
    with ExitStack() as files:
        sliced = slabs.read_or_slice(source, files, None)[1].empty
    for recording in (read(source), tail.read_tail(source, 1000).recording, sliced):
        seconds = recording.seconds
        assert (len(seconds), recording.damage) == (900, [])
        assert seconds.start.tolist() == list(range(500, 900 * SECOND, SECOND))
        assert [recording.names[name] for name in seconds.row_id[-1, 1:3]] == list(MIX)
    watch = process_of(tmp_path)["watch"]
    assert watch["dropped_parts"] == 3 and len(watch["series"]["wall_ns"]) <= 120
    assert sum(watch["series"]["launches"]) == watch["launches"]


def test_the_summary_of_many_weeks_has_the_last_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "WEEK_BYTES", 184 * 200)
    end(steady(1000)).save(tmp_path)
    assert 200 <= len(tail.read_tail(source_of(tmp_path), 10**6).recording.seconds) <= 400
    assert "leaves out the oldest weeks" in wrap_summary([tmp_path], 100)


@pytest.mark.parametrize("byte", [0, 5, 25, 30, 100])
def test_damage_loses_only_the_seconds_from_there_on(tmp_path, byte):
    writer = steady(300)
    writer.data[len(writer.data) - 100 * CHUNK + byte] ^= 1
    writer.save(tmp_path)
    recording = read(source_of(tmp_path))
    assert len(recording.seconds) == 200
    assert f"at byte {len(writer.data) - 100 * CHUNK:,}" in recording.damage[0]


def test_whole_seconds_count_in_a_file_that_is_cut(tmp_path):
    writer = steady(300)
    writer.chunk(SECONDS, bytes(writer.data[-184:]) * 3)
    del writer.data[-10:]
    writer.save(tmp_path)
    recording = read(source_of(tmp_path))
    assert (len(recording.seconds), recording.cut, recording.damage) == (302, True, [])


def test_records_of_any_bytes_give_a_report(tmp_path):
    rng, writer = Loop().rng, steady(2)
    for _ in range(200):
        writer.chunk(SECONDS, rng.bytes(184))
    process = process_of(tmp_path, writer)
    assert any("does not define" in warning for warning in process["warnings"])
