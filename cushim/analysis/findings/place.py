"""The line of the user's program that a cause is mostly at."""

from collections import Counter

import numpy as np

from cushim.analysis.lines.model import Python
from cushim.analysis.lines.place import place
from cushim.recording.tables import NO_STACK, Column, Recording

_MOSTLY = 0.5


def place_of(recording: Recording, python: Python, calls: Column, weights: Column) -> str | None:
    own = {(row["file"], row["line"]): row for row in python["lines"] if row["own"]}
    frames = recording.frames
    stacks, groups = np.unique(recording.calls.stack[calls], return_inverse=True)
    totals: Counter[str] = Counter()
    for frame, weight in zip(stacks.tolist(), np.bincount(groups, weights).tolist(), strict=True):
        while frame != NO_STACK:
            if row := own.get((recording.names[frames.file[frame]], int(frames.line[frame]))):
                totals[place(row)] += round(weight)
                break
            frame = int(frames.caller[frame])
    return next((name for name, total in totals.items() if total > _MOSTLY * weights.sum()), None)
