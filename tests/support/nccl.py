"""Run programs/nccl_ranks.c, and read the collectives that were recorded."""

import shutil
from collections import Counter

from cushim.recording.find import find
from cushim.recording.read import read
from support.paths import PROGRAMS


def program(lab):
    return lab.compile(PROGRAMS / "nccl_ranks.c")


def their_plugin(lab, version, mask, name="libnccl-profiler.so"):
    flags = ["-shared", "-fPIC", f"-DVERSION={version}", f"-DMASK={mask}"]
    folder = lab.folder / f"theirs-{version}"
    folder.mkdir(exist_ok=True)
    shutil.copy(lab.compile(PROGRAMS / "their_plugin.c", link=(), flags=flags), folder / name)
    return folder / name


def start_ranks(lab, size, *arguments, **settings):
    """All of them record in the lab's folder `job`."""
    runs = []
    for rank in range(size):
        variables = {"RANK": rank, "WORLD_SIZE": size, "CUSHIM_OUTPUT": lab.folder / "job"}
        runs.append(lab.measure(program(lab), *arguments, env=variables, wait=False, **settings))
        runs[-1].output = lab.folder / "job"
    return runs


def recordings(folder):
    return [read(source) for source in find([folder]).sources]


def tally(recording):
    """How many there are of each function, size in bytes and type."""
    rows = recording.collectives
    types = [recording.names[each] for each in rows.datatype]
    return Counter(zip(rows.function.tolist(), rows.bytes.tolist(), types, strict=True))
