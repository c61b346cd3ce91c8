"""The figures of one run that are compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


class Item(NamedTuple):
    what: str  # "kernel", "copy", or "kind" for all the kernels of one kind
    name: str


class Figure(NamedTuple):
    """A time: its mean and its variance from step to step, and how often the thing ran."""

    ns: float = 0.0
    variance: float = 0.0
    runs: float = 0.0

    def per(self, work: float) -> "Figure":
        return Figure(self.ns / work, self.variance / work**2, self.runs)


_NOTHING = Figure()


@dataclass(frozen=True)
class Figures:
    steps: float  # how many they rest on; 0 for totals
    time: Figure | None
    gpu: Figure
    items: dict[Item, Figure]
    blocks: float = 0.0  # in the grids of a step's kernels
    # The rest is for watched runs, whose `items` have no `runs`.
    readings: float | None = None  # how many separate observations the noise rests on
    launches: float = 0.0
    unseen: Figure = _NOTHING  # what is known of an item that is not listed
    is_sampled: bool = False

    def per(self, work: float) -> "Figures":
        """The times for one unit, if a step does so many."""
        items = {item: figure.per(work) for item, figure in self.items.items()}
        time = self.time.per(work) if self.time else None
        return replace(
            self, time=time, gpu=self.gpu.per(work), items=items, unseen=self.unseen.per(work)
        )


def mean_of(processes: Sequence[Figures]) -> Figures:
    """The average process. Ranks run in step, so more of them are no more evidence."""

    def mean(figures: Sequence[Figure]) -> Figure:
        return Figure(*(sum(column) / len(processes) for column in zip(*figures, strict=True)))

    items = defaultdict(list)
    for process in processes:
        for item, figure in process.items.items():
            items[item].append(figure)
    times = [process.time for process in processes if process.time]
    # A process whose kernels were too short to be sampled must not count as one without any.
    sampled = [process for process in processes if process.is_sampled]
    if 0 < len(sampled) < len(processes):
        return replace(mean_of(sampled), time=mean(times) if times else None)
    readings = [process.readings for process in processes if process.readings is not None]
    return Figures(
        steps=sum(process.steps for process in processes) / len(processes),
        time=mean(times) if times else None,
        gpu=mean([process.gpu for process in processes]),
        items={item: mean(figures) for item, figures in items.items()},
        blocks=sum(process.blocks for process in processes) / len(processes),
        readings=sum(readings) / len(readings) if readings else None,
        launches=sum(process.launches for process in processes) / len(processes),
        unseen=mean([process.unseen for process in processes]),
        is_sampled=bool(sampled),
    )
