"""Turn a recording of a whole run into a sequence for tests/data/loops.

Usage: record_loop.py RECORDING STARTS OUT.tsv.gz, where STARTS has the time at which each true step
began, as the programs in tests/gpu/programs write it.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from cushim.analysis.steps.sequence import launch_sequence
from cushim.analysis.steps.verdict import count_optimizers
from cushim.recording.find import find
from cushim.recording.format import CALL_CAPTURED, Kind
from cushim.recording.read import read

# A number stands for each kernel's name, and from here on for the name of an optimizer's kernel.
FIRST_OPTIMIZER = 60_000


def main(folder: Path, starts: Path, out: Path) -> None:
    recording = read(find([folder]).sources[0])
    calls, sequence = recording.calls, launch_sequence(recording, [])
    tokens = dict(zip(sequence.call.tolist(), sequence.token.tolist(), strict=True))
    rows = [(int(line), "step", -1, -1) for line in starts.read_text().split()]
    for call in range(len(calls)):
        entry = recording.entry_points[calls.entry[call]]
        if entry.kind not in (Kind.OTHER, Kind.MEMSET) and not calls.flags[call] & CALL_CAPTURED:
            thread = int(calls.thread[call])
            rows.append((int(calls.start[call]), entry.name, tokens.get(call, -1), thread))
    rows.sort()
    kernels, threads = {-1: 0}, {-1: 0}
    lines = ["ms\tcall\tkernel\tthread\n"]
    for time, name, token, thread in rows:
        updates = token >= 0 and count_optimizers(sequence, np.array([token]))
        kernel = kernels.setdefault(token, len(kernels) + (FIRST_OPTIMIZER if updates else 0))
        number = threads.setdefault(thread, len(threads) - 1)
        lines.append(f"{(time - rows[0][0]) / 1e6:.2f}\t{name}\t{kernel or ''}\t{number or ''}\n")
    out.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
