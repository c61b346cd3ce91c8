"""A recording that is read in tiny slabs exports what it does in one piece."""

import json
import random
import struct
import tempfile
import tracemalloc
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest

from cushim.analysis.outline import outline_of_slabs
from cushim.analysis.steps import find as steps
from cushim.analysis.steps import stored
from cushim.analysis.steps.figures import time_steps
from cushim.cli import main
from cushim.recording import scan, slabs, spill
from cushim.recording.find import find
from cushim.recording.read import read
from support import loops, synthetic, trace_processor
from support.exports import ARROWS, KERNELS, export, tangled_run
from support.paths import BENCHMARKS, EXAMPLES
from support.sampled import BUSY, DEFAULT, SAMPLES
from support.simulated import awkward_run, healthy, loop, real
from support.synthetic import CAPTURED, TRACED, Writer

EXAMPLE = EXAMPLES / "recording"


@contextmanager
def in_slabs(records):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "WHOLE_BYTES", -1)
        patch.setattr(slabs, "SLAB_RECORDS", records)
        patch.setattr(spill, "BLOCK_ROWS", records + 3)
        patch.setattr(scan, "_BATCH_BYTES", 8 * records)
        yield


def slabs_of(folder, open_files):
    return slabs.read_or_slice(find([folder]).sources[0], open_files, None)[1]


def tables_of(folder):
    """Rows in no order. A call's number is arbitrary, so work gets its call's row instead."""
    rows = defaultdict(list)
    for path in folder.glob("*/*/*.parquet"):
        rows[path.parts[-3]] += pq.ParquetFile(path).read().to_pylist()
    calls = {(row["process"], row.pop("call")): row for row in rows["calls"]}
    assert len(calls) == len(rows["calls"])
    for row in rows["kernels"] + rows["copies"]:
        row["call"] = None if row["call"] is None else calls[row["process"], row["call"]]
    for row in rows["processes"]:
        row["warnings"].sort()
    return {table: Counter(map(repr, own)) for table, own in rows.items()}


def chrome_of(path):
    """Events with their rows' names. The GPU's lanes count as one, but nothing may overlap."""
    found = Counter()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        trace = json.loads(file.read_text(), parse_float=lambda text: round(float(text) * 1000))
        events = trace.pop("traceEvents")
        found[repr(trace)] += 1
        names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
        calls = {
            e["args"]["correlation"]: (e["ts"], e["dur"], e["name"])
            for e in events
            if "entry point" in e.get("args", {})
        }
        lanes = defaultdict(list)
        for event in (each for each in events if each["ph"] != "M"):
            place = event["pid"], event.pop("tid")
            if "stream" in event.get("args", {}):
                lanes[place].append((event["ts"], event["ts"] + event["dur"]))
            for owner, key in ((event, "id"), (event.get("args", {}), "correlation")):
                if owner.get(key):
                    owner[key] = calls[owner[key]]
            found[names[place], repr(event)] += 1
        assert all(a[1] <= b[0] for lane in lanes.values() for a, b in pairwise(sorted(lane)))
    return found


def assert_same(source, folder, capsys, records, *options, forms=("parquet", "chrome")):
    def outcome(form, name):
        path = folder / f"{name}-{form}"
        status = main(["export", str(source), "--format", form, "-o", str(path), *options])
        content = None if status else {"parquet": tables_of, "chrome": chrome_of}[form](path)
        return status, sorted(capsys.readouterr().err.splitlines()), content

    for form in forms:
        whole = outcome(form, "whole")
        with in_slabs(records):
            assert outcome(form, "slabs") == whole
    return whole


def unruly_run(seed):
    """Records in any order, keys that repeat, stale or are missing, and all that can go wrong."""
    rng = random.Random(seed)
    writer = Writer(measure="gpu,calls,counters", first_whole_window=rng.choice([1, 1, 2]))
    writer.event(
        "counters", device=0, uuid="GPU-1", chip="GH100", metrics=",".join(DEFAULT), rate=9
    )
    later = []
    for window in range(3):
        first = 10_000 * (window + 1)
        writer.open(first)
        writer.event("attach", window=writer.window, start_ns=first, end_ns=first + 50)
        for at in range(first, first + 7000, 200) if rng.random() < 0.9 else ():
            name = rng.choice([*synthetic.KINDS, "cuLaunchKernel", "cuLaunchKernel"])
            where = {"series": rng.choice([0, 0, 0, 1, 1 << 31])}
            key = writer.call(
                name,
                at + rng.choice([0, 0, 0, 0, 11_001]),
                rng.choice([0, 10, 10, 900]),
                thread=rng.randint(1, 3),
                result=int(rng.random() < 0.1),
                flags=rng.choice([TRACED] * 6 + [0, CAPTURED, 8]),
                **where,
                **rng.choice(
                    [{}] * 5
                    + [{"window": 0}, {"window": 9}, {"correlation": rng.randint(0, 99)}]
                    + [{"stack": writer.stack(("a.py", "f", at % 3))}, {"stack": 77}]
                ),
            )
            for _ in range(rng.choice([0, 1, 1, 1, 4])):
                start = 0 if rng.random() < 0.1 else at + rng.randint(-300, 3000)
                arguments = rng.choice(["a", "b", "c", 99]), start, rng.randint(0, 400)
                how = {"graph": int(rng.random() < 0.3), "device": rng.randint(0, 1), **where}
                later.append((writer.kernel, (*arguments, rng.choice([key] * 5 + [0, 999])), how))
            if rng.random() < 0.3:
                later.append((writer.copy, (rng.choice([0, at + 7, at + 7]), 90, 64, key), {}))
            if rng.random() < 0.5:
                how = {"thread": rng.randint(1, 4), "start_end": rng.random() < 0.3}
                how["domain"] = rng.choice([None, "d"])
                later.append((writer.range, ("r", at, at + rng.randint(0, 9000)), how))
            if rng.random() < 0.95:
                sample = struct.pack("<QI4f4x", at - rng.choice([0] * 9 + [50]), 200, *BUSY)
                writer.chunk(SAMPLES, sample, series=4)
        if rng.random() < 0.3:
            writer.event("slow_step", window=writer.window, time_ns=first + 900, duration_ns=800)
        if window < 2 or rng.random() < 0.5:
            writer.close(first + 7000, settle=rng.random() < 0.7)
    rng.shuffle(later)
    for write, arguments, how in later:
        write(*arguments, **how)
    return writer


def in_long_chunks(writer, most):
    """Joins the chunks of one sort, so that each spans much time and many keys."""
    data, at, sorts = bytes(writer.data), 16, defaultdict(list)
    del writer.data[16:]
    while at < len(data):
        kind, size, *sort = struct.unpack_from("<5I", data, at)
        payload, at = data[at + 32 : at + 32 + size], at + 32 + size
        if kind in (synthetic.EVENT, synthetic.NAMES):
            writer.chunk(kind, payload)
        else:
            sorts[(kind, *sort)].append(payload)
    for (kind, *sort), payloads in sorts.items():
        for first in range(0, len(payloads), most):
            writer.chunk(kind, b"".join(payloads[first : first + most]), *sort)
    return writer


@pytest.mark.parametrize(
    "name, options",
    [("ranks", []), ("item", ["--top", "3"]), ("example", []), ("example", ["--kernel", "gemm"])],
)
def test_a_real_recording(tmp_path, capsys, name, options):
    source = EXAMPLE if name == "example" else real(name, tmp_path)
    status, _, events = assert_same(source, tmp_path, capsys, 500, *options)
    assert status == 0 and any("ProfilerStep" in str(event) for event in events)


@pytest.mark.parametrize("seed", range(15))
def test_an_unruly_recording(tmp_path, capsys, seed):
    writer = in_long_chunks(unruly_run(seed), (1, 5, 1000)[seed % 3])
    if seed % 4 == 1:
        del writer.data[-random.Random(seed).randint(1, 900) :]
    if seed % 8 == 2:
        writer.data[-random.Random(seed).randint(1, 900)] ^= 1
    options = [[], [], ["--window", "2-"], ["--kernel", "b"], ["--top", "2", "--window", "1,3"]]
    source = writer.save(tmp_path)
    status, warnings, _ = assert_same(source, tmp_path, capsys, 40 + seed, *options[seed % 5])
    assert status == 0 and warnings


@pytest.mark.parametrize("options", [["--kernel", "absent"], ["--window", "7"]])
def test_a_filter_that_leaves_nothing_is_the_same_error(tmp_path, capsys, options):
    source = loop(healthy, 3).save(tmp_path)
    assert assert_same(source, tmp_path, capsys, 50, *options, forms=["chrome"])[0] != 0


def test_each_sort_of_kernel_with_no_call_is_counted(tmp_path, capsys):
    writer = Writer().open(1000)
    for at in range(1000, 4000, 100):
        writer.kernel("node", at + 20, 5, writer.call("cuGraphLaunch", at), graph=1)
        writer.kernel("loose", at + 40, 5, graph=int(at % 300 == 0))
    writer.close(4000).open(5000).kernel("loose", 5010, 5)
    warnings = "".join(assert_same(writer.save(tmp_path), tmp_path, capsys, 10)[1])
    for text in ("20 kernels with no call:", "1 kernel with no call, as", "tie 10 graph kernels"):
        assert text in warnings


def test_recordings_with_awkward_names_or_with_nothing(tmp_path, capsys):
    for pid, writer in enumerate([awkward_run(pid=1), Writer(pid=2), Writer(pid=3).open(5)]):
        writer.save(tmp_path / "in", f"node-{pid}.cushim")
    assert assert_same(tmp_path / "in", tmp_path, capsys, 10)[0] == 0


def test_perfetto_reads_the_same_from_both(tmp_path):
    source = real("ranks", tmp_path)
    tangled_run().save(source)
    in_long_chunks(unruly_run(0), 5).save(source, "unruly.cushim")
    (source / "node-100.cushim").rename(tmp_path / "tangled.cushim")
    selects = {
        "kernels": KERNELS,
        "arrows": ARROWS,
        "slices": """select ts, dur, s.name, category, t.name from slice s
            join track t on t.id = track_id order by 1, 2, 3, 4, 5""",
        "links": """select a.ts, b.ts from flow join slice a on a.id = slice_out
            join slice b on b.id = slice_in order by 1, 2""",
        "counters": """select name, ts, value from counter
            join counter_track t on t.id = track_id order by 1, 2, 3""",
        "tracks": "select count(*) from counter_track",
    }
    for each in (source, tmp_path / "tangled.cushim"):
        whole = trace_processor.query(export(each, "perfetto", tmp_path / "a"), **selects)
        with in_slabs(40):
            assert (
                trace_processor.query(export(each, "perfetto", tmp_path / "b"), **selects) == whole
            )
        assert whole["problems"] == [] and whole["links"]


def two_threads():
    """Only one thread's launches, taken alone, repeat."""
    writer, rng = Writer().open(1000), random.Random(0)
    now = 1000
    for _ in range(20):
        for kernel in range(12):
            for _ in range(rng.choice([0, 0, 0, 0, 0, 0, 0, 0, 0, 40])):
                writer.launch(f"other{rng.randrange(500)}", now := now + 100, now + 9, 5, thread=2)
            writer.launch(f"own{kernel}", now := now + 100, now + 9, 5)
        writer.call("cuStreamSynchronize", now := now + 100)
    return writer.close(now + 100)


def marked_windows():
    """The proxy counted the steps, the first window was set-up, and one call came late."""
    writer = Writer()
    writer.event("set_up", first=1, last=1)
    for first in range(10_000, 50_000, 10_000):
        writer.open(first, "steady")
        for at in range(50):
            flags = TRACED | (4 if at % 10 == 0 else 0)
            writer.launch(f"k{at % 10}", first + 100 * at, first + 100 * at + 20, 300, flags=flags)
        writer.launch("late", first + 13_001, first + 13_050, 5)
        writer.close(first + 6000, "step:5")
    return writer


LOOPS = {
    "two threads": two_threads,
    "marked": marked_windows,
    "unnamed": lambda: loops.recorded(loops.real("plain"), name=None),
    "accumulate": lambda: loops.recorded(loops.real("accumulate")),
    **{name: lambda make=make: loops.recorded(make()) for name, (make, _) in loops.MADE_UP.items()},
}


@pytest.mark.parametrize("name", LOOPS)
def test_steps_are_found_over_the_whole_run(tmp_path, monkeypatch, name):
    in_long_chunks(LOOPS[name](), 200).save(tmp_path)
    recording = read(find([tmp_path]).sources[0])
    for sample in (steps.SAMPLE, len(recording.calls) // 2):
        monkeypatch.setattr(steps, "SAMPLE", sample)
        whole = steps.find_steps(recording)
        with in_slabs(len(recording.calls) // 9 + 1), ExitStack() as open_files:
            found = outline_of_slabs(slabs_of(tmp_path, open_files), lambda _: None).steps
        assert (found is None) == (whole is None)
        if whole:
            for column in ("start_ns", "end_ns", "window", "launches", "warm_up", "micro_batches"):
                assert np.array_equal(getattr(found.steps, column), getattr(whole, column))
            assert np.array_equal(found.time_ns, time_steps(recording, whole).time_ns)


def test_too_many_steps_are_left_out_with_a_warning(tmp_path, monkeypatch, capsys):
    source = loop(healthy).save(tmp_path)
    monkeypatch.setattr(stored, "MAX_TURNS", 11)
    with in_slabs(100):
        tables = tables_of(export(source, "parquet", tmp_path / "tables"))
    assert "steps are left out: the loop turns over 11 times" in capsys.readouterr().err
    assert not tables["steps"] and tables["kernels"].total() == 360


def test_a_burst_of_graph_launches_is_spread_over_slabs(tmp_path):
    writer = Writer().open(1000)
    for graph in [writer.call("cuGraphLaunch", 1000 + at) for at in range(40)]:
        for node in range(25):
            writer.kernel("node", 5000 + 100 * graph + node, 1, graph, graph=1)
    writer.close(20_000).save(tmp_path)
    with in_slabs(64), ExitStack() as open_files:
        sizes = [len(slab.kernels) for slab, _ in slabs_of(tmp_path, open_files)]
    assert sum(sizes) == 1000 and max(sizes) <= 128


def test_what_a_file_gains_meanwhile_is_in_neither_pass(tmp_path):
    writer = loop(healthy)
    path = writer.save(tmp_path)
    path.write_bytes(writer.data[: len(writer.data) // 2])
    before = len(read(find([path]).sources[0]).kernels)
    with in_slabs(50), ExitStack() as open_files:
        growing = slabs_of(tmp_path, open_files)
        writer.save(tmp_path)
        assert 0 < sum(len(slab.kernels) for slab, _ in growing) == before < 360


def test_no_place_for_temporary_files_is_an_error_that_names_the_cure(
    tmp_path, monkeypatch, capsys
):
    source = loop(healthy).save(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with in_slabs(100):
        assert main(["export", str(source), "--format", "chrome", "-o", str(tmp_path / "out")])
    assert "set TMPDIR" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from reports_data import write_recording

    monkeypatch.setattr(steps, "SAMPLE", 10_000)
    peaks = []
    for kernels in (10_000, 50_000, 300_000):  # the first run imports
        write_recording(tmp_path / "big.cushim", kernels)
        with in_slabs(20_000):
            tracemalloc.start()
            export(tmp_path / "big.cushim", "perfetto", "/dev/null")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
