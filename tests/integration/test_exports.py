"""Exports, as the tools that they are made for read them."""

import gzip
import json
import os
import re
import subprocess
import sys
from collections import Counter

import pyarrow.dataset
import pytest

import cushim
from cushim.cli import main
from cushim.errors import CushimError
from cushim.recording.format import decode_text
from cushim.text import printable
from support import lab, trace_processor
from support.exports import ARROWS, KERNELS, export, tangled_run
from support.paths import DOCS
from support.sampled import BUSY, MULTIPLY, sampled
from support.simulated import AWKWARD, awkward_run, healthy, loop, real
from support.synthetic import Writer, training_run

AS_TEXT = [decode_text(name) if isinstance(name, bytes) else name for name in AWKWARD]


def kernels_of(*processes):
    counts, totals = Counter(), Counter()
    for row in (row for process in processes for row in process["kernels"]):
        counts[printable(row["name"])] += row["count"]
        totals[printable(row["name"])] += row["total_ns"]
    return sorted((name, counts[name], totals[name]) for name in counts)


def events_of(path):
    return json.loads(path.read_text())["traceEvents"]


def test_perfetto_reads_a_real_job_as_the_report_does(tmp_path):
    source = real("ranks", tmp_path)
    processes = lab.report_of(source)["processes"]
    found = trace_processor.query(
        export(source, "perfetto", tmp_path / "job.pftrace"),
        kernels=KERNELS,
        arrows=ARROWS,
        names="select name from process where pid > 0 order by name",
        counts="select category, count(*) from slice group by 1",
        together="""select max(ts) - min(ts) from slice
            where category = 'step' and extract_arg(arg_set_id, 'debug.step') = 5""",
    )
    assert found["problems"] == [] and sorted(found["kernels"]) == kernels_of(*processes)
    assert [name[:6] for (name,) in found["names"]] == ["rank 0", "rank 1"]
    counts = dict(found["counts"])
    assert counts["step"] == sum(process["steps"]["count"] for process in processes)
    assert counts["nvtx"] == sum(row["count"] for each in processes for row in each["ranges"])
    to_kernels = {name: count for name, to, count in found["arrows"] if to == "kernel"}
    assert all(name.startswith("cuLaunchKernel") for name in to_kernels)
    assert sum(to_kernels.values()) == counts["kernel"]
    assert found["together"][0][0] < processes[0]["steps"]["median_ns"]


def test_perfetto_reads_a_real_chrome_trace_as_the_report_does(tmp_path):
    source = real("pageable", tmp_path)
    (process,) = lab.report_of(source)["processes"]
    trace = export(source, "chrome", tmp_path / "trace.json.gz")
    assert json.loads(gzip.decompress(trace.read_bytes()))["distributedInfo"] == {"rank": 0}
    found = trace_processor.query(trace, kernels=KERNELS, arrows=ARROWS)
    assert found["problems"] == [] and sorted(found["kernels"]) == kernels_of(process)
    assert ("cudaLaunchKernel", "kernel", process["launches"]) in found["arrows"]


@pytest.mark.parametrize("form", ["perfetto", "chrome"])
def test_no_event_is_lost_to_overlap_or_to_an_awkward_name(tmp_path, form):
    source = tangled_run().save(tmp_path)
    (process,) = lab.report_of(source)["processes"]
    found = trace_processor.query(
        export(source, form, tmp_path / "trace"),
        kernels=KERNELS,
        jobs="select count(*), sum(dur) from slice where name = 'job'",
    )
    if form == "chrome":
        # Perfetto leaves JSON's escape of a backslash as it is, in some names.
        assert set(map(printable, AS_TEXT)) < {
            each["name"] for each in events_of(tmp_path / "trace")
        }
        found["kernels"] = [(name.replace("\\\\", "\\"), *rest) for name, *rest in found["kernels"]]
    assert found["problems"] == [] and sorted(found["kernels"]) == kernels_of(process)
    assert set(map(printable, AS_TEXT)) < {name for name, _, _ in found["kernels"]}
    (jobs,) = (row for row in process["ranges"] if row["name"] == "job")
    assert found["jobs"] == [(jobs["count"], jobs["total_ns"])]


def test_the_trace_processor_does_complain_of_a_bad_trace(tmp_path):
    crossing = [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": ts, "dur": 5} for ts in (1, 3)]
    (tmp_path / "bad.json").write_text(json.dumps({"traceEvents": crossing}))
    assert trace_processor.query(tmp_path / "bad.json")["problems"]


@pytest.mark.filterwarnings("ignore:::hta")
def test_holistic_trace_analysis_agrees_with_the_report(tmp_path, monkeypatch):
    # Or else it rounds each kernel down to whole microseconds.
    monkeypatch.setenv("HTA_DISABLE_NS_ROUNDING", "1")
    analysis = pytest.importorskip("hta.trace_analysis")
    source = real("ranks", tmp_path)
    traces = analysis.TraceAnalysis(
        trace_dir=str(export(source, "chrome", tmp_path / "traces.gz")),
        include_last_profiler_step=True,
    )
    times = traces.get_temporal_breakdown(visualize=False).set_index("rank")
    _, kernels = traces.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1, num_kernels=999)
    launches = traces.get_cuda_kernel_launch_stats(ranks=[0, 1], visualize=False)
    for process in lab.report_of(source)["processes"]:
        rank = process["rank"]
        busy = times["kernel_time(us)"][rank] - times["idle_time(us)"][rank]
        assert busy * 1000 == pytest.approx(process["devices"][0]["busy_ns"], rel=0.01)
        theirs = kernels[kernels["rank"] == rank].set_index("name")["sum (us)"] * 1000
        ours = {name: total for name, _, total in kernels_of(process)}
        theirs = theirs[~theirs.index.str.match("Memcpy|Memset")]
        computing = sum(total for name, total in ours.items() if not name.startswith("nccl"))
        assert times["compute_time(us)"][rank] * 1000 == pytest.approx(computing, rel=0.01)
        assert theirs.to_dict() == pytest.approx(ours, rel=0.01)
        assert len(launches[rank]) >= process["launches"]


def test_chrome_writes_a_file_for_each_rank_and_no_two_share_one(tmp_path, capsys):
    for position, process in enumerate([{"rank": 1}, {"rank": 1}, {}, {"rank": 2}]):
        training_run(pid=position + 1, **process).save(tmp_path / "in", f"{position}.cushim")
    folder = export(tmp_path / "in", "chrome", tmp_path / "out")
    assert "(pid 2 on node) is written as rank 0" in capsys.readouterr().err
    traces = {path.name: json.loads(path.read_text()) for path in folder.iterdir()}
    assert {name: each["distributedInfo"]["rank"] for name, each in traces.items()} == {
        f"rank-{rank}.json": rank for rank in range(4)
    }
    assert len({each["baseTimeNanoseconds"] for each in traces.values()}) == 1


def test_chrome_keeps_a_process_with_pid_0_apart_from_gpu_0(tmp_path):
    events = events_of(export(training_run(pid=0).save(tmp_path), "chrome", tmp_path / "t.json"))
    pids = {event["cat"]: event["pid"] for event in events if event["ph"] == "X"}
    assert pids["kernel"] == 0 != pids["cuda_runtime"]


def test_parquet_holds_what_load_returns(tmp_path):
    source = real("ranks", tmp_path)
    awkward_run().save(source)
    folder = export(source, "parquet", tmp_path / "tables")
    with pytest.warns(UserWarning, match="hacked"):
        tables = cushim.load(source)
    assert sorted(tables) == sorted(path.name for path in folder.iterdir())
    assert sorted(os.listdir(folder / "kernels")) == ["rank=-1", "rank=0", "rank=1"]
    for name, table in tables.items():
        stored = pyarrow.dataset.dataset(folder / name, partitioning="hive").to_table()
        rows = [each.select(table.column_names).to_pylist() for each in (stored, table)]
        assert sorted(map(repr, rows[0])) == sorted(map(repr, rows[1]))
    assert set(AS_TEXT) < set(tables["kernels"]["name"].to_pylist())
    grouped = tables["kernels"].group_by("name").aggregate([("duration_ns", "count")])
    processes = lab.report_of(source)["processes"]
    assert grouped.num_rows == len(kernels_of(*processes))


def test_the_tables_tie_each_kernel_to_its_call_and_step(tmp_path):
    tables = cushim.load(loop(healthy, wall_ns=10**18, time_ns=0).save(tmp_path))
    calls = {row["call"]: row for row in tables["calls"].to_pylist()}
    kernels = tables["kernels"].to_pylist()
    assert Counter(row["step"] for row in kernels) == dict.fromkeys(range(1, 13), 30)
    assert len({row["call"] for row in kernels}) == 360
    for row in kernels:
        call = calls[row["call"]]
        assert (call["kind"], call["step"]) == ("kernel launch", row["step"])
        assert 10**18 < call["start_ns"] < row["start_ns"] and row["duration_ns"] == 100_000


def test_the_manual_names_every_column_and_its_queries_work(tmp_path, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    manual = (DOCS / "exports.md").read_text()
    source = real("ranks", tmp_path)
    for name, table in cushim.load(source).items():
        assert not [word for word in (name, *table.column_names) if f"`{word}`" not in manual]
    export(source, "parquet", tmp_path / "tables")
    monkeypatch.chdir(tmp_path)
    queries = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    results = [duckdb.sql(query).fetchall() for query in queries]
    assert len(results) >= 3 and all(results)
    processes = lab.report_of(source)["processes"]
    name, count, total = max(kernels_of(*processes), key=lambda row: row[2])
    assert results[0][0] == (name, count, pytest.approx(total / 1e6))


@pytest.mark.parametrize("form", ["perfetto", "chrome", "parquet"])
def test_a_recording_with_nothing_in_it_exports_with_a_warning(tmp_path, capsys, form):
    assert export(Writer().exit().save(tmp_path), form, tmp_path / "out").exists()
    assert "no window opened" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["perfetto", "chrome", "parquet"])
def test_an_export_never_takes_the_place_of_a_recording_or_of_other_files(tmp_path, capsys, form):
    folder = tmp_path / "in"
    path = training_run().save(folder)
    training_run(pid=101).save(folder, "other.cushim")
    (folder / "alias").symlink_to(path)
    before = {each: each.read_bytes() for each in folder.iterdir()}
    for output in (path, folder, folder / "alias", tmp_path, tmp_path / "no" / "folder"):
        assert main(["export", str(folder), "--format", form, "-o", str(output)]) in (1, 2)
        assert str(output) in capsys.readouterr().err
    assert {each: each.read_bytes() for each in folder.iterdir()} == before
    assert list(tmp_path.iterdir()) == [folder]


def test_exporting_again_leaves_nothing_of_the_last_export_and_failing_leaves_all(tmp_path):
    source, folder = real("ranks", tmp_path), tmp_path / "tables"
    export(source, "parquet", folder)
    export(source, "parquet", folder, "--rank", "1")
    arguments = ["export", str(source), "--format", "parquet", "-o", str(folder)]
    assert main([*arguments, "--kernel", "absent"]) == 1
    assert os.listdir(folder / "kernels") == ["rank=1"]
    assert sorted(tmp_path.iterdir()) == [source, folder]


def test_load_says_why_it_has_nothing(tmp_path):
    with pytest.raises(CushimError, match="holds no recording"):
        cushim.load(tmp_path)


def test_importing_cushim_loads_no_library():
    code = "import sys, cushim; sys.exit(bool({'numpy', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("form", ["perfetto", "chrome"])
def test_counters_become_tracks_that_fall_to_zero_between_samples(tmp_path, form):
    source = sampled([MULTIPLY, None, BUSY]).close(2000).exit().save(tmp_path)
    found = trace_processor.query(
        export(source, form, tmp_path / "trace"),
        read="""select ts % 10000, value from counter join counter_track t on t.id = track_id
            where t.name like 'DRAM read%' order by ts""",
    )
    assert found == {"problems": [], "read": [(500, 10), (600, 0), (700, 5), (800, 0)]}


def test_the_tables_hold_each_windows_counters_and_each_calls_stack(tmp_path):
    writer = sampled([MULTIPLY] * 2 + [BUSY] * 3).close(1200).open(1200)
    stack = writer.stack(("train.py", "<module>", 9), ("model.py", "forward", 4))
    writer.launch("gemm", 1250, 1300, 100, stack=stack)
    tables = cushim.load(writer.close(1500).exit().save(tmp_path), window=2)
    values = [row["value"] for row in tables["counters"].to_pylist() if "read" in row["metric"]]
    assert values == [5, 5, 5]
    frames = {row["frame"]: row for row in tables["frames"].to_pylist()}
    inner = frames[tables["calls"]["frame"][0].as_py()]
    outer = frames[inner["caller"]]
    assert (inner["function"], inner["line"]) == ("forward", 4)
    assert (outer["file"], outer["caller"]) == ("train.py", None)
