"""The shim's includes run one way, as docs/architecture.md lays its folders out."""

import graphlib
import re

from support.paths import CHECKOUT

SHIM = CHECKOUT / "shim"
LAYERS = ["base", "config", "state", "dispatch", "window", "record", "measure", "main", "programs"]


def includes():
    """Pairs of files, each from the top of shim/."""
    pairs = [
        (path.relative_to(SHIM).as_posix(), included)
        for path in SHIM.rglob("*.[ch]")
        for included in re.findall(r'^#include "(.*)"', path.read_text(), re.M)
    ]
    assert len(pairs) > 200
    return pairs


def check_no_circle(part_of):
    needs = {}
    for file, included in includes():
        if part_of(file) != part_of(included):
            needs.setdefault(part_of(file), set()).add(part_of(included))
    graphlib.TopologicalSorter(needs).prepare()  # Its CycleError names the circle.


def test_every_file_lies_in_a_layer_and_is_included_by_its_whole_path():
    assert sorted(path.name for path in SHIM.iterdir()) == sorted(LAYERS)
    assert [pair for pair in includes() if not (SHIM / pair[1]).is_file()] == []


def test_a_layer_includes_only_those_before_it():
    def height(file):
        return LAYERS.index(file.partition("/")[0])

    assert [pair for pair in includes() if height(pair[1]) > height(pair[0])] == []


def test_no_folders_include_each_other():
    check_no_circle(lambda file: file.rpartition("/")[0])


def test_no_modules_include_each_other():
    check_no_circle(lambda file: file.rpartition(".")[0])


def test_each_measurement_is_one_folder_and_one_row():
    table = (SHIM / "config/measurements.h").read_text()
    folders = {path.name for path in (SHIM / "measure").iterdir() if path.is_dir()}
    assert set(re.findall(r"ROW\(\w+, (\w+),", table)) == folders | {"nothing"}
