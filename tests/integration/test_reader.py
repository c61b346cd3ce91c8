"""Finding and reading recordings, whole, cut and damaged."""

import os
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.analysis.report import build_report
from cushim.cli import main
from cushim.errors import CushimError
from cushim.recording.find import find
from cushim.recording.header import read_process
from cushim.recording.read import read
from cushim.reports.data import render_csv, render_json
from cushim.reports.text.report import render_table
from support.synthetic import (
    CALLS,
    EVENT,
    KERNELS,
    NAMES,
    RANGES,
    SHAPES,
    Writer,
    process_of,
    report_of,
    training_run,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
WHOLE = bytes(training_run().data)
FIRST_EVENT_END = len(Writer().data)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "node-100.cushim"


def chunks_of(data):
    """Each chunk's type, and where its payload starts and ends."""
    offset = 16
    while offset < len(data):
        kind, size = struct.unpack_from("<II", data, offset)
        yield kind, offset + 32, offset + 32 + size
        offset += 32 + size


def kernels_before(limit):
    return sum(kind == KERNELS and end <= limit for kind, _, end in chunks_of(WHOLE))


def kernel_count(process):
    return sum(row["count"] for row in process["kernels"])


def rendered(path):
    """The one process at `path`, once every rendering has taken it."""
    report = build_report([path])
    assert all((render_json(report, None), render_csv(report, None), render_table(report, 80, 5)))
    (process,) = report["processes"]
    return process


def failure(capsys, *paths):
    assert main(["report", *map(str, paths)]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    return err


def part(number, window, **process):
    writer = Writer(**{"part": number, "first_whole_window": window, **process})
    writer.open(window * 1000, window=window)
    # Ids are never reused within a recording.
    writer.chunk(NAMES, struct.pack("<II8s", 100 + number, 2, f"k{window}".encode()))
    writer.chunk(SHAPES, struct.pack("<10I", number, 100 + number, *[1] * 8))
    correlation = writer.call("cuLaunchKernel", window * 1000 + 10, series=number)
    writer.kernel(number, window * 1000 + 100, 50, correlation, series=number)
    return writer.close(window * 1000 + 500, "time:1s")


def test_tables_are_columns_that_point_at_one_another(tmp_path):
    writer = Writer().open(1000)
    writer.call("cuStreamSynchronize", 1001, thread=9)
    correlation = writer.call("cuLaunchKernel", 1100, thread=77)
    writer.kernel("gemm", 1200, (1 << 48) - 1, correlation, device=3, grid=64)
    (source,) = find([writer.close(2000).save(tmp_path)]).sources
    recording = read(source)

    kernels, calls = recording.kernels, recording.calls
    assert kernels.duration.tolist() == [(1 << 48) - 1]
    assert (kernels.start[0], kernels.device[0], kernels.stream[0]) == (1200, 3, 7)
    assert recording.names[recording.shapes.name[kernels.shape[0]]] == "gemm"
    assert recording.shapes.grid_x[kernels.shape[0]] == 64
    assert recording.entry_points[calls.entry[kernels.call[0]]].name == "cuLaunchKernel"
    assert recording.threads[calls.thread[kernels.call[0]]] == 77


def test_a_file_cut_at_any_byte_opens_up_to_its_last_whole_record(scratch):
    settled_at = [end for kind, _, end in chunks_of(WHOLE) if kind == EVENT][-2]
    for length in range(len(WHOLE) + 1):
        scratch.write_bytes(WHOLE[:length])
        if length < FIRST_EVENT_END:
            with pytest.raises(CushimError, match="ends before its first event"):
                build_report([scratch])
            continue
        (process,) = build_report([scratch])["processes"]
        assert kernel_count(process) == kernels_before(length), length
        assert process["complete"] == (length >= settled_at or not process["windows"]), length
        assert process["warnings"] or length >= settled_at, length
        assert not any("damaged" in warning for warning in process["warnings"]), length


@pytest.mark.parametrize(("missing", "whole"), [(1, 2), (32, 2), (33, 1), (96, 0)])
def test_whole_records_of_a_cut_chunk_count(tmp_path, missing, whole):
    writer = Writer().open(1000)
    writer.chunk(KERNELS, struct.pack("<QQIIII", 1100, 5, 0, 7, writer.shape("k"), 0) * 3)
    del writer.data[-missing:]
    assert kernel_count(process_of(tmp_path, writer)) == whole


@seeded
@given(position=st.integers(FIRST_EVENT_END, len(WHOLE) - 1), bits=st.integers(1, 255))
def test_a_flipped_byte_is_reported_and_what_precedes_it_counts(scratch, position, bits):
    data = bytearray(WHOLE)
    data[position] ^= bits
    scratch.write_bytes(data)
    process = rendered(scratch)
    chunk_start = max(start - 32 for _, start, _ in chunks_of(WHOLE) if start - 32 <= position)
    assert not process["complete"]
    assert f"damaged at byte {chunk_start:,}" in process["warnings"][0]
    assert kernel_count(process) == kernels_before(chunk_start)


@seeded
@given(position=st.integers(16, FIRST_EVENT_END - 1), bits=st.integers(1, 255))
def test_a_flipped_byte_in_the_first_event_gets_a_message(scratch, position, bits):
    data = bytearray(WHOLE)
    data[position] ^= bits
    scratch.write_bytes(data)
    with pytest.raises(CushimError, match="damaged from its start"):
        build_report([scratch])


@seeded
@given(st.data())
def test_nonsense_under_right_checksums_never_breaks_the_report(scratch, data):
    writer = Writer()
    for kind, start, end in list(chunks_of(WHOLE))[1:]:
        payload = bytearray(WHOLE[start:end])
        if data.draw(st.integers(0, 5)) == 0:
            payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
        writer.chunk(kind, bytes(payload), window=1, thread=1)
    writer.chunk(
        data.draw(st.integers(1, RANGES)), data.draw(st.binary(min_size=480, max_size=480))
    )
    scratch.write_bytes(writer.data)
    process = rendered(scratch)
    assert all(0 <= device["busy_share"] <= 1 for device in process["devices"])


def test_a_chunk_that_is_not_whole_records_is_damage(tmp_path):
    writer = training_run()
    writer.chunk(CALLS, bytes(32), window=1)
    assert "damaged at byte" in process_of(tmp_path, writer)["warnings"][0]


def test_unknown_chunks_events_and_keys_are_skipped(tmp_path):
    writer = training_run(colour="blue")
    writer.chunk(99, b"whatever")
    writer.event("future", window=1)
    process = process_of(tmp_path, writer)
    assert (process["warnings"], kernel_count(process)) == ([], 4)


def test_ids_that_were_never_defined_are_damage_and_their_time_still_shows(tmp_path):
    writer = Writer().open(1000)
    writer.kernel(0xFFFFFFFF, 1100, 50, writer.call("cuLaunchKernel", 1010))
    writer.chunk(CALLS, struct.pack("<QQIHH", 1020, 5 | 999 << 48, 0, 0, 0), window=1)
    writer.chunk(RANGES, struct.pack("<QQIIII", 1000, 1100, 999, 0, 1, 0))
    process = process_of(tmp_path, writer.close(2000))
    assert [(row["name"], row["total_ns"]) for row in process["kernels"]] == [("<undefined>", 50)]
    assert not process["complete"]
    for what in ("names", "entry points", "shapes"):
        assert any(f"uses {what} that it does not define" in each for each in process["warnings"])


def test_ids_may_be_huge(tmp_path):
    writer = Writer().open(1000)
    writer.chunk(NAMES, struct.pack("<II8s", 4_000_000_000, 4, b"late"))
    writer.chunk(SHAPES, struct.pack("<10I", 3_000_000_000, 4_000_000_000, *[1] * 8))
    writer.kernel(3_000_000_000, 1100, 50, writer.call("cuLaunchKernel", 1010))
    process = process_of(tmp_path, writer.close(2000))
    assert ([row["name"] for row in process["kernels"]], process["warnings"]) == (["late"], [])


def test_calls_in_a_window_that_never_opened_are_damage(tmp_path):
    writer = training_run()
    writer.call("cuLaunchKernel", 9000, window=5)
    assert "a window that it never opens" in process_of(tmp_path, writer)["warnings"][0]


def test_a_newer_format_says_to_upgrade(tmp_path, capsys):
    assert "upgrade cushim" in failure(capsys, Writer(version=2).save(tmp_path))


def test_a_foreign_file_is_named(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("these are not the records you are looking for")
    assert "notes.txt is not a cushim recording" in failure(capsys, tmp_path / "notes.txt")


def test_an_empty_folder_and_a_missing_one_get_a_message(tmp_path, capsys):
    assert "holds no recording" in failure(capsys, tmp_path)
    assert "nowhere does not exist" in failure(capsys, tmp_path / "nowhere")


def test_a_pipe_named_like_a_recording_does_not_hang_the_report(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe.cushim")
    assert "not a regular file" in failure(capsys, tmp_path)


def test_one_unreadable_file_does_not_hide_the_others(tmp_path):
    report = report_of(tmp_path, Writer(version=7), training_run(pid=101))
    assert [process["pid"] for process in report["processes"]] == [101]
    (warning,) = report["warnings"]
    assert "node-100.cushim has format version 7" in warning


def test_folders_are_searched_recursively_and_ranks_come_in_order(tmp_path):
    training_run(pid=1, rank=10).save(tmp_path / "a")
    training_run(pid=2, rank=9).save(tmp_path / "b" / "deep")
    training_run(pid=3).save(tmp_path)
    assert [process["rank"] for process in report_of(tmp_path)["processes"]] == [9, 10, None]


def test_a_file_named_twice_is_reported_once(tmp_path):
    path = training_run().save(tmp_path)
    assert len(build_report([path, tmp_path, path])["processes"]) == 1


def test_any_one_part_brings_its_siblings_and_no_other_recording(tmp_path):
    part(1, 1).save(tmp_path, "node-100.cushim")
    second = part(2, 2).save(tmp_path, "node-100.part2.cushim")
    training_run(id="other").save(tmp_path, "node-100-2.cushim")
    process = rendered(second)
    assert [row["name"] for row in process["kernels"]] == ["k1", "k2"]
    assert (process["complete"], process["warnings"]) == (True, [])


def test_a_window_whose_start_was_dropped_is_not_shown_in_part(tmp_path):
    writer = Writer(part=9, first_whole_window=5)
    writer.kernel("tail", 5100, 10, writer.call("cuLaunchKernel", 4100, window=4))
    writer.range("old", 4000, 4200)
    writer.event("close", window=4, trigger="time:1s", time_ns=4500, launches=30)
    writer.open(5000, window=5).launch("whole", 5010, 5200, 10)
    writer.close(5500).save(tmp_path, "node-100.part9.cushim")
    part(10, 6).save(tmp_path, "node-100.part10.cushim")
    process = process_of(tmp_path)
    assert [window["window"] for window in process["windows"]] == [5, 6]
    assert [row["name"] for row in process["kernels"]] == ["k6", "whole"]
    assert (process["ranges"], process["dropped_windows"]) == ([], 4)
    assert process["warnings"] == [
        "the proxy dropped the oldest 4 windows to keep within --max-size"
    ]


def test_a_missing_middle_part_is_damage(tmp_path):
    part(1, 1).save(tmp_path, "node-100.cushim")
    part(3, 3).save(tmp_path, "node-100.part3.cushim")
    process = process_of(tmp_path)
    assert (process["complete"], kernel_count(process)) == (False, 2)
    assert "a part is missing" in process["warnings"][0]


def test_a_part_that_has_only_just_been_made_is_no_damage(tmp_path):
    part(1, 1).save(tmp_path, "node-100.cushim")
    (tmp_path / "node-100.part2.cushim").touch()
    assert process_of(tmp_path)["warnings"] == []


def test_a_part_deleted_between_finding_and_reading_is_a_dropped_one(tmp_path):
    oldest = part(1, 1).save(tmp_path, "node-100.cushim")
    part(2, 2).save(tmp_path, "node-100.part2.cushim")
    (source,) = find([tmp_path]).sources
    oldest.unlink()
    recording = read(source)
    assert (recording.dropped_windows, len(recording.kernels), recording.damage) == (1, 1, [])


def test_read_process_gives_the_first_event_or_none(tmp_path):
    assert read_process(training_run(rank=3).save(tmp_path))["rank"] == "3"
    assert read_process(tmp_path / "missing.cushim") is None
    assert read_process(Writer(version=2).save(tmp_path)) is None
    assert read_process(tmp_path) is None


def test_reading_a_header_needs_no_numpy_and_a_report_no_arrow():
    program = (
        "import sys, cushim.recording.header; print('numpy' in sys.modules);"
        "import cushim.analysis.report, cushim.reports.data;"
        "from cushim.reports.text import report, summary; print('pyarrow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False"] * 2
