"""Counters as lines over time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cushim.analysis.counters.meaning import describe, levels
from cushim.analysis.counters.model import Metric
from cushim.recording.counters import counters_of
from cushim.recording.tables import Column, Recording


@dataclass(frozen=True)
class Series:
    """One metric of one GPU, in order of time. Samples that gave no figure are left out."""

    device: int
    metric: Metric
    start: Column
    duration: Column
    value: Column

    def __len__(self) -> int:
        return len(self.start)

    @property
    def title(self) -> str:
        unit = self.metric["unit"]
        return f"{self.metric['label']} ({unit})" if unit else self.metric["label"]

    def as_line(self, in_gaps: float) -> tuple[Column, Column]:
        """Times, and the value from each time on. It is `in_gaps` where no sample follows."""
        ends = self.start + self.duration
        gaps = np.flatnonzero(ends < np.append(self.start[1:], np.iinfo(np.int64).max))
        values = np.insert(self.value.astype(np.float64), gaps + 1, in_gaps)
        return np.insert(self.start, gaps + 1, ends[gaps]), values


def series_of(recording: Recording) -> Iterator[Series]:
    for counters in counters_of(recording):
        for name, values in zip(counters.metrics, levels(counters).T, strict=True):
            known = np.isfinite(values)
            if known.any():
                times = counters.start[known], counters.duration[known]
                yield Series(counters.device, describe(name), *times, values[known])
