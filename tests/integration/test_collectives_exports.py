"""Collectives in the tables and the traces."""

import json

import pyarrow.dataset
import pytest

import cushim
from cushim.recording import slabs
from support.collectives import ALL_GATHER
from support.exports import export
from support.lockstep import Lockstep
from support.trace_processor import query

STEPS = 20


def recorded(folder, watched):
    def step(job, _):
        job.compute(10)
        job.collective(20, size=4096)
        job.collective(10, function=ALL_GATHER, size=64)

    for at, writer in enumerate(Lockstep(2).repeat(step, STEPS).writers(watched)):
        writer.save(folder / "out", f"{at}.cushim")
    return folder / "out"


@pytest.mark.parametrize("whole_bytes", [slabs.WHOLE_BYTES, -1], ids=["whole", "in slabs"])
def test_a_row_joins_its_kernel_by_call(tmp_path, monkeypatch, whole_bytes):
    monkeypatch.setattr(slabs, "WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr(slabs, "SLAB_RECORDS", 10)
    folder = export(recorded(tmp_path, watched=False), "parquet", tmp_path / "tables")
    collectives, kernels = (
        pyarrow.dataset.dataset(folder / name, partitioning="hive").to_table().to_pylist()
        for name in ("collectives", "kernels")
    )

    def times(rows):
        return sorted((r["rank"], r["call"], r["start_ns"], r["duration_ns"]) for r in rows)

    assert times(collectives) == times(row for row in kernels if row["kind"] == "communication")
    assert sorted((r["position"], r["function"]) for r in collectives if r["rank"]) == list(
        enumerate(["all_reduce", "all_gather"] * STEPS)
    )


def test_a_watched_process_has_sampled_rows(tmp_path):
    tables = cushim.load(recorded(tmp_path, watched=True), rank=1)
    rows = tables["collectives"].to_pylist()
    keys = ("sampled", "call", "window", "communicator_rank", "ranks", "peer", "datatype")
    assert {tuple(row[key] for key in keys) for row in rows} == {
        (True, None, None, 1, 2, None, "ncclFloat32")
    }
    assert sum(row["duration_ns"] for row in rows) == pytest.approx(STEPS * 30e6, rel=0.1)
    assert tables["processes"]["nccl_rank"].to_pylist() == [1]


@pytest.mark.parametrize("watched", [False, True])
def test_a_chrome_trace_has_a_slice_for_each(tmp_path, watched):
    folder = export(recorded(tmp_path, watched), "chrome", tmp_path / "traces")
    events = json.loads((folder / "rank-0.json").read_text())["traceEvents"]
    assert [
        (each["name"], each["args"]["bytes"], each["args"]["sampled"])
        for each in events
        if each.get("cat") == "collective"
    ] == [("all_reduce", 4096, watched), ("all_gather", 64, watched)] * STEPS


@pytest.mark.parametrize("watched", [False, True])
def test_perfetto_has_a_slice_for_each(tmp_path, watched):
    trace = export(recorded(tmp_path, watched), "perfetto", tmp_path / "trace")
    found = query(
        trace,
        sums="""select name, extract_arg(arg_set_id, 'debug.bytes'), count(*) from slice
            where category = 'collective' group by 1, 2 order by 1""",
    )
    assert [tuple(row) for row in found["sums"]] == [
        ("all_gather", 64, 2 * STEPS),
        ("all_reduce", 4096, 2 * STEPS),
    ]
