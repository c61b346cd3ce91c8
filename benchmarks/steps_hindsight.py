"""CPU time that finding steps adds to a report: `steps_hindsight.py [MILLIONS OF LAUNCHES]`."""

import dataclasses
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.steps.figures import steps_row
from cushim.recording.find import find
from cushim.recording.read import read

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import loops


def repeated(table: Any, times: int, **strides: int) -> Any:
    columns = {name: np.tile(column, times) for name, column in vars(table).items()}
    for name, stride in strides.items():
        columns[name] += np.repeat(np.arange(times, dtype=columns[name].dtype) * stride, len(table))
    return type(table)(**columns)


with tempfile.TemporaryDirectory() as folder:
    rows = loops.real("plain")
    first, second = [at for at, row in enumerate(rows) if row[1] == "step"][5:7]
    loops.recorded(rows[first:second]).save(folder)
    step = read(find([Path(folder)]).sources[0])
times = int(float(sys.argv[1] if sys.argv[1:] else 10) * 1e6) // len(step.kernels)
recording = dataclasses.replace(
    step,
    calls=repeated(step.calls, times, start=10**8),
    kernels=repeated(step.kernels, times, start=10**8, call=len(step.calls)),
)
began = time.process_time()
row = steps_row(Basis(recording))
spent = time.process_time() - began
assert row
print(f"{row['count']:,} steps of {row['launches_per_step']} launches in {spent:.2f} s")
