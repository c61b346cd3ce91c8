"""Watched recordings in the exports."""

import json

import pyarrow.parquet as pq
import pytest

import cushim
from cushim.cli import main
from cushim.recording import slabs
from support.exports import export
from support.trace_processor import query
from support.watched import NO_BUSY_SHARE, NO_KERNELS, SECOND, Watched
from support.watched_runs import GEMM, NORM, end, fault, go_on, hang, steady, wall_of

TOO_SHORT = NO_BUSY_SHARE | NO_KERNELS
LINES = {
    "Step time (ms)": (12, 100),
    "Launches per second": (16, 1000),
    "GPU 0 busy (%)": (13, 100),
    "Kernels too short to be sampled": (3, 1),
}


@pytest.fixture(params=[slabs.WHOLE_BYTES, -1], ids=["whole", "in slabs"])
def eventful(request, tmp_path, monkeypatch):
    monkeypatch.setattr(slabs, "WHOLE_BYTES", request.param)
    writer = go_on(steady(10), 2, {}, busy={0: 1}, flags=TOO_SHORT)
    writer.event("resumed", incident=hang(writer, 'sp"in', 3), duration_ns=3 * SECOND)
    fault(writer)
    return writer.save(tmp_path)


def test_perfetto_has_counter_tracks_and_the_incidents(eventful, tmp_path):
    found = query(
        export(eventful, "perfetto", tmp_path / "trace"),
        lines="""select name, count(*), max(value) from counter
            join counter_track on track_id = counter_track.id group by name""",
        incidents="select ts, dur, substr(name, 1, 7) from slice where category = 'incident'",
    )
    assert found["problems"] == []
    assert {name: tuple(rest) for name, *rest in found["lines"]} == LINES
    assert found["incidents"] == [(wall_of(12), 3 * SECOND, "Hang in"), (wall_of(15), 0, "Illegal")]


def test_chrome_has_them_too(eventful, tmp_path):
    trace = json.loads(export(eventful, "chrome", tmp_path / "trace.json").read_text())
    events = trace["traceEvents"]
    for title, expected in LINES.items():
        values = [each["args"]["value"] for each in events if each["name"] == title]
        assert (len(values), max(values)) == expected
    first, second = (each for each in events if each.get("cat") == "incident")
    assert trace["baseTimeNanoseconds"] + int(first["ts"]) * 1000 == wall_of(12)
    assert first["dur"] == 3e6 and second["args"]["text"].startswith("Launched at train.py:22")


def test_the_tables_have_seconds_sampled_kernels_and_incidents(eventful, tmp_path):
    folder, loaded = export(eventful, "parquet", tmp_path / "tables"), cushim.load(eventful)
    names = ("seconds", "sampled_devices", "sampled_kernels", "incidents")
    seconds, devices, kernels, incidents = (pq.read_table(folder / n).to_pydict() for n in names)
    assert loaded["seconds"].to_pydict() == seconds
    assert seconds["start_ns"] == [wall_of(at) for at in range(15)]
    assert seconds["busy_share"][9:13] == [0.8, None, None, 1]
    assert seconds["work_ns"][9:11] == devices["busy_ns"][9:11] == [8 * 10**8, None]
    assert kernels["name"][:2] == ["gemm(float*, int)", NORM]
    assert sum(kernels["time_ns"]) == sum(filter(None, seconds["work_ns"])) == 11 * SECOND
    assert (incidents["kind"], incidents["error"]) == (["hang", "fault"], [None, 700])
    assert incidents["line"] == ["train.py:30", "train.py:22"]


def test_filters_choose_among_the_sampled_kernels(eventful, tmp_path):
    assert set(cushim.load(eventful, kernel="norm")["sampled_kernels"]["name"].to_pylist()) == {
        NORM
    }
    folder = export(eventful, "parquet", tmp_path / "tables", "--top", "1")
    assert set(pq.read_table(folder / "sampled_kernels")["mangled"].to_pylist()) == {GEMM}


def test_folded_stacks_are_the_sampled_kernels(tmp_path, capsys):
    text = export(end(steady(10)).save(tmp_path), "folded", tmp_path / "stacks").read_text()
    assert text == "[sampled];gemm(float*, int) 6000000000\n[sampled];layer_norm 2000000000\n"
    assert "these are the sampled kernels" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["perfetto", "chrome", "parquet", "folded"])
@pytest.mark.parametrize(("seconds", "words"), [(0, "no second"), (5, "too short")])
def test_nothing_is_silently_empty(tmp_path, capsys, form, seconds, words):
    path = end(go_on(Watched(), seconds, {}, flags=TOO_SHORT)).save(tmp_path)
    status = main(["export", str(path), "--format", form, "-o", str(tmp_path / "out")])
    expected = (1, "sampled no kernel") if form == "folded" else (0, words)
    assert status == expected[0] and expected[1] in capsys.readouterr().err
