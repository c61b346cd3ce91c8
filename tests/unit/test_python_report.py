"""Reading Python stacks, and reporting by line, by function and as folded stacks."""

import csv
import io
import os
import struct
import zlib
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.analysis.lines.files import is_own, short_names
from cushim.cli import main
from cushim.errors import CushimError
from support.stacked import BACKWARD, FORWARD, ITEM, LINEAR, MAIN, TORCH, begin, folded, training
from support.synthetic import (
    CAPTURED,
    CUT,
    DEVICE,
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    FRAMES,
    KINDS,
    PAGEABLE,
    PINNED,
    WAITS,
    process_of,
    training_run,
)


def finished(writer):
    return writer.close(1_000_000).exit()


def by_name(rows, *keys):
    return {row["name"]: tuple(row[key] for key in keys) for row in rows}


def test_time_goes_to_the_users_innermost_line_and_then_to_the_librarys(tmp_path):
    python = process_of(tmp_path, training())["python"]
    rows = by_name(python["lines"], "own", "gpu_ns", "launches", "other_threads_gpu_ns", "wait_ns")
    assert list(rows.items()) == [
        ("train.py:39", (True, 590, 1, 590, 0)),
        ("model.py:9", (True, 400, 2, 0, 0)),
        ("train.py:41", (True, 0, 0, 0, 99_000)),
        ("torch/autograd/graph.py:800", (False, 590, 1, 590, 0)),
        ("torch/nn/linear.py:125", (False, 300, 1, 0, 0)),
    ]
    assert (python["gpu_ns"], python["gpu_ns_with_line"], python["steps"]) == (1000, 990, None)
    assert by_name(python["functions"], "gpu_ns", "self_gpu_ns", "wait_ns") == {
        "<module> (train.py)": (990, 0, 99_000),
        "main (train.py)": (990, 0, 99_000),
        "Net.forward (model.py)": (400, 100, 0),
        "run (torch/autograd/graph.py)": (590, 590, 0),
        "Linear.forward (torch/nn/linear.py)": (300, 300, 0),
    }


def test_figures_per_step_leave_out_steps_that_have_no_stacks(tmp_path):
    python = process_of(tmp_path, training(steps=12, without_stacks=8))["python"]
    assert python["steps"] == 4
    assert by_name(python["lines"], "wait_ns_per_step")["train.py:41"] == (9000,)


def test_figures_per_step_leave_out_warm_up(tmp_path):
    process = process_of(tmp_path, training(steps=12))
    assert (process["steps"]["warm_up"], process["python"]["steps"]) == (1, 11)
    rows = by_name(process["python"]["lines"], "gpu_ns_per_step", "wait_ns_per_step", "wait_ns")
    assert rows["train.py:41"] == (0, 9000, 99_000 + 11 * 9000)
    assert rows["model.py:9"] == (400, 0, 0)


def test_a_hooks_own_line_is_not_marked_as_another_threads(tmp_path):
    writer = begin()
    writer.launch("k", 1100, 1200, 70, stack=writer.stack(*BACKWARD, ("/job/hooks.py", "clip", 3)))
    rows = process_of(tmp_path, finished(writer))["python"]["lines"]
    assert by_name(rows, "gpu_ns", "other_threads_gpu_ns") == {"hooks.py:3": (70, 0)}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([*FORWARD, LINEAR, WAITS, CUT]), max_size=12), max_size=8))
def test_any_stacks_add_up_as_a_plain_count_does(tmp_path_factory, stacks):
    writer, lines, functions = begin(), Counter(), Counter()
    for at, stack in enumerate(stacks):
        writer.launch(f"k{at}", 1100 + at, 2000 + at, 1 << at, stack=writer.stack(*stack))
        frames = [frame for frame in stack if frame not in (WAITS, CUT)]
        charged = [frame for frame in frames if frame != LINEAR][-1:] + frames[-1:]
        lines.update(dict.fromkeys(charged, 1 << at))
        functions.update({frame[:2]: 1 << at for frame in frames})
    python = process_of(tmp_path_factory.mktemp("stacks"), finished(writer))["python"]
    assert {(r["file"], r["function"], r["line"]): r["gpu_ns"] for r in python["lines"]} == lines
    assert {(r["file"], r["function"]): r["gpu_ns"] for r in python["functions"]} == functions


@pytest.mark.parametrize(
    ("call", "how", "blocks"),
    [
        ("cuMemcpyAsync", (DEVICE_TO_HOST, DEVICE, PAGEABLE), True),
        ("cuMemcpyAsync", (DEVICE_TO_HOST, DEVICE, PINNED), False),
        ("cuMemcpy", (DEVICE_TO_HOST, DEVICE, PINNED), True),
        ("cuMemcpy", (DEVICE_TO_DEVICE, DEVICE, DEVICE), False),
    ],
)
def test_a_copy_is_a_wait_if_it_holds_the_host(tmp_path, monkeypatch, call, how, blocks):
    monkeypatch.setitem(KINDS, call, KINDS["cuMemcpyAsync"])
    writer = begin()
    writer.copy(1500, 20, 4, writer.call(call, 1100, 500, stack=writer.stack(*ITEM)), how=how)
    (row,) = process_of(tmp_path, finished(writer))["python"]["lines"]
    assert (row["gpu_ns"], row["wait_ns"], row["waits"]) == (20, 500 * blocks, blocks)


def test_a_graphs_time_goes_to_its_launch_and_not_to_its_capture(tmp_path):
    writer = begin()
    writer.call("cuLaunchKernel", 1100, flags=CAPTURED, stack=writer.stack(*FORWARD))
    replay = writer.call("cuGraphLaunch", 1200, stack=writer.stack(*ITEM))
    writer.kernel("k", 1300, 40, replay, graph=1)
    rows = process_of(tmp_path, finished(writer))["python"]["lines"]
    assert by_name(rows, "gpu_ns", "launches") == {"train.py:41": (40, 1)}


SOURCE = "# coding: latin-1\r\n\x0c\r\n    größe.item()  \r\n".encode("latin-1")


@pytest.mark.parametrize(
    ("now", "source_sum", "line", "text"),
    [
        (SOURCE, zlib.crc32(SOURCE), 3, "größe.item()"),
        (b"\n" + SOURCE, zlib.crc32(SOURCE), 3, None),
        (SOURCE, 0, 3, None),
        (SOURCE, zlib.crc32(SOURCE), 0, None),
        (SOURCE, zlib.crc32(SOURCE), 9, None),
        (b"\xff\n", zlib.crc32(b"\xff\n"), 1, None),
        ("absent", zlib.crc32(SOURCE), 3, None),
        ("pipe", zlib.crc32(SOURCE), 3, None),
    ],
    ids=["same", "edited", "unsure", "no line", "past the end", "not text", "absent", "pipe"],
)
def test_text_comes_only_from_the_file_that_ran(tmp_path, now, source_sum, line, text):
    path = tmp_path / "train.py"
    if now == "pipe":
        os.mkfifo(path)
    elif now != "absent":
        path.write_bytes(now)
    writer = begin()
    writer.launch("k", 1100, 1200, 5, stack=writer.stack((str(path), "f", line, source_sum)))
    (row,) = process_of(tmp_path / "recording", finished(writer))["python"]["lines"]
    assert row["text"] == text


def test_files_are_told_apart():
    libraries = [
        f"{TORCH}/optim/adam.py",
        "/usr/lib/python3/dist-packages/six.py",
        "/usr/lib/python3.13t/threading.py",
        "/tmp/torchinductor_root/ab/cab.py",
        "<frozen runpy>",
    ]
    own = ["/job/a/model.py", "/job/b/model.py", "model.py", "/job/train.py", "<stdin>"]
    assert [path for path in libraries + own if is_own(path)] == own
    assert list(short_names(libraries + own).values()) == [
        *("torch/optim/adam.py", "six.py", "threading.py", "ab/cab.py", "<frozen runpy>"),
        *("a/model.py", "b/model.py", "model.py", "train.py", "<stdin>"),
    ]


@pytest.mark.parametrize(("outermost", "charged"), [([MAIN], "train.py:50"), ([], "<string>:2")])
def test_code_from_a_string_is_the_users_only_if_it_is_the_program(tmp_path, outermost, charged):
    writer = begin()
    writer.launch("k", 1100, 1200, 5, stack=writer.stack(*outermost, ("<string>", "f", 2), LINEAR))
    rows = process_of(tmp_path, finished(writer))["python"]["lines"]
    assert [row["name"] for row in rows if row["own"]] == [charged]


def test_the_table_has_waits_per_step_and_marks_other_threads(tmp_path, capsys):
    training(steps=12).save(tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert "99.0% of GPU time has a Python line" in words
    assert "Launches Other threads 59.0% 7.08 us 590 ns 12 7.08 us train.py:39 in main" in words
    assert "waits by your line Waited Per step Calls 198 us 9.00 us 12 train.py:41 in main" in words


def test_hostile_names_stay_text(tmp_path, capsys):
    writer = begin()
    writer.launch("a;b\n", 1100, 1200, 5, stack=writer.stack((b"/=\x1b[2J\xff.py", "=f;\ng", 1)))
    finished(writer).save(tmp_path)
    assert folded(tmp_path) == [r"=f,\ng (=\x1b[2J\xff.py:1);a,b\n 5"]
    assert main(["report", str(tmp_path)]) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert main(["report", str(tmp_path), "--format", "csv"]) == 0
    rows = {row["section"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}
    assert (rows["lines"]["function"], rows["lines"]["gpu_ns"]) == (r"'=f;\ng", "5")


def test_folded_stacks_hold_all_gpu_time(tmp_path):
    training(steps=2).save(tmp_path)
    top = "<module> (train.py:50);main (train.py:3"
    assert folded(tmp_path) == [
        f"{top}8);Net.forward (model.py:9);Linear.forward (torch/nn/linear.py:125);gemm 600",
        f"{top}8);Net.forward (model.py:9);relu 200",
        f"{top}9);run (torch/autograd/graph.py:800);[on another thread];grad 1180",
        "[no Python line];lost 20",
    ]


def test_several_processes_fold_under_their_ranks(tmp_path):
    training(rank=0).save(tmp_path / "0")
    training_run(rank=1).save(tmp_path / "1")
    lines = folded(tmp_path / "0", tmp_path / "1")
    assert lines[3] == "rank 0;[no Python line];lost 10"
    assert lines[4:6] == [
        f"rank 1;[no Python line];{end}" for end in ("[copy] 200", "[memset] 100")
    ]


def test_a_recording_without_stacks_has_no_lines_and_cannot_be_folded(tmp_path):
    assert process_of(tmp_path, training_run())["python"] is None
    with pytest.raises(CushimError, match=r"no Python stacks.*--measure gpu,python"):
        folded(tmp_path)


def test_undefined_frames_and_loops_of_callers_are_damage(tmp_path):
    writer = begin()
    name = writer.name("f")
    for key, caller in ((1, 2), (2, 1), (3, 3)):
        writer.chunk(FRAMES, struct.pack("<8I", key, caller, name, name, key, 0, 0, 0))
    for at, stack in enumerate((2, 3, 77)):
        writer.launch("k", 1100 + at, 1200, 5, stack=stack)
    process = process_of(tmp_path, finished(writer))
    assert not process["complete"]
    assert any("Python frames that it does not define" in text for text in process["warnings"])
    assert (process["python"]["gpu_ns"], process["python"]["gpu_ns_with_line"]) == (15, 10)
