"""Recordings are read where people keep them, and reports take what people type."""

import gzip
import tarfile

import pytest

from cushim.analysis.report import build_report
from cushim.cli import main
from support.simulated import Machine


@pytest.fixture
def file(tmp_path):
    return Machine(rank=1).repeat(Machine.layers).finish().save(tmp_path / "run")


def figures(*paths):
    report = build_report(paths)
    return report["warnings"], [each | {"files": None} for each in report["processes"]]


def pack(file):
    packed = file.with_name(f"{file.name}.gz")
    packed.write_bytes(gzip.compress(file.read_bytes()))
    return packed


def test_a_gzipped_recording_reads_as_the_plain_one_and_only_once_beside_it(file):
    expected, packed = figures(file), pack(file)
    assert figures(file.parent) == figures(packed) == expected
    file.unlink()
    assert figures(file.parent) == figures(packed) == expected


def test_a_gzipped_recording_that_is_cut_gives_what_it_has(file):
    packed = pack(file)
    file.unlink()
    packed.write_bytes(packed.read_bytes()[: packed.stat().st_size // 2])
    (process,) = figures(packed)[1]
    assert process["kernels"] and not process["complete"]


def test_a_gzipped_recording_is_never_overwritten(file):
    assert main(["report", str(file), "-o", str(pack(file))]) == 2


@pytest.mark.parametrize("given", ["archives", "archives/run.tar.gz"])
def test_an_archive_is_to_be_unpacked(file, tmp_path, capsys, given):
    (tmp_path / "archives").mkdir()
    with tarfile.open(tmp_path / "archives/run.tar.gz", "w:gz") as archive:
        archive.add(file)
    assert main(["report", str(tmp_path / given)]) == 1
    assert "unpack it first" in capsys.readouterr().err


def test_linked_folders_are_followed_but_not_in_circles_or_upwards(file, tmp_path):
    Machine(pid=7).finish().save(tmp_path / "unrelated")
    (job := tmp_path / "job").mkdir()
    for name, target in {"a": file.parent, "b": file.parent, "self": job, "up": ".."}.items():
        (job / name).symlink_to(target)
    assert figures(job) == figures(file)


@pytest.mark.parametrize(
    ("words", "start"),
    [
        (["--output=~/x.htm"], "<!doctype"),
        (["--output=~/x.htm", "--format", "JSON"], "{"),
        (["--output=~/x.htm", "--format", "csv", "--rank", "0 1,"], "section"),
    ],
)
def test_a_reports_options_are_taken_as_typed(file, tmp_path, monkeypatch, words, start):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main(["report", str(file), *words]) == 0
    assert (tmp_path / "x.htm").read_text().lower().startswith(start)
