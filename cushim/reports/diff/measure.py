"""One run, reduced to what is compared."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cushim.analysis.base.copies import copy_labels
from cushim.analysis.base.grouping import blocks
from cushim.analysis.inputs import Inputs
from cushim.analysis.model import Process
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import kind_of
from cushim.analysis.process import analyse
from cushim.analysis.selection import Selection
from cushim.analysis.steps.figures import TimedSteps
from cushim.analysis.steps.steady import steady_steps
from cushim.errors import UsageError
from cushim.recording.find import Part
from cushim.recording.tables import Column, Recording
from cushim.reports.diff.figures import Figure, Figures, Item
from cushim.reports.diff.sampled import Sampled, sampled_figures
from cushim.text import printable

# If steps times names exceeds this, steps from all over the recording stand for the rest.
_MAX_CELLS = 1 << 22


@dataclass(frozen=True)
class Measured:
    process: Process
    totals: Figures
    per_step: Figures | None
    sampled: Sampled | None


def measure(inputs: Inputs) -> list[Measured]:
    _refuse_several_runs(inputs)
    return inputs.map(partial(_measure_one, inputs.selection))


def _measure_one(selection: Selection, recording: Recording) -> Measured:
    analysed = analyse(recording)
    per_step = _per_step(recording, analysed.steps, selection) if analysed.steps else None
    totals = _totals(analysed.process, selection)
    return Measured(analysed.process, totals, per_step, sampled_figures(recording, selection))


def _refuse_several_runs(inputs: Inputs) -> None:
    """Earlier runs in a folder would be averaged like ranks, and hide a change.

    Each host's `wrap` is a job of its own, so only a rank that two jobs share shows two runs.
    """
    firsts: dict[str | None, Part] = {}
    for part in (source.parts[0] for source in inputs.sources):
        first = firsts.setdefault(part.process.get("rank"), part)
        if first.process.get("job") != part.process.get("job"):
            raise UsageError(
                printable(f"{first.path} and {part.path} are of different runs. ")
                + "Give each run a folder of its own, or name one file."
            )


def _totals(process: Process, selection: Selection) -> Figures:
    kernels = [row for row in process["kernels"] if selection.has_kernel(row["mangled"])]
    copies = [] if selection.kernels else process["copies"] + process["memsets"]
    items: dict[Item, Figure] = defaultdict(Figure)
    for what, rows in (("kernel", kernels), ("copy", copies), ("kind", kernels)):
        for row in rows:
            item = Item(what, kind_of(row["name"]) if what == "kind" else row["name"])
            items[item] = Figure(
                items[item].ns + row["total_ns"], 0, items[item].runs + row["count"]
            )
    parts = [figure for item, figure in items.items() if item.what != "kind"]
    gpu = Figure(sum(each.ns for each in parts), 0, sum(each.runs for each in parts))
    return Figures(0, None, gpu, dict(items))


def _per_step(recording: Recording, timed: TimedSteps, selection: Selection) -> Figures | None:
    if len(recording.kernels):
        chosen = steady_steps(recording, timed.steps, timed.time_ns)
    else:
        chosen = np.flatnonzero(~timed.steps.warm_up)
    if not len(chosen):
        return None
    columns: dict[Item, int] = {}

    def columns_of(what: str, names: Sequence[str], wanted: Sequence[bool] | Column) -> Column:
        found = [
            columns.setdefault(Item(what, name), len(columns)) if keep else -1
            for name, keep in zip(names, wanted, strict=True)
        ]
        return np.array(found, np.int64)

    names = [kernel_name(recording.names[name]) for name in recording.shapes.name.tolist()]
    labels, label_of = copy_labels(recording.copies, slice(None))
    of_shape = columns_of("kernel", names, selection.shapes(recording))
    of_label = columns_of("copy", labels, [not selection.kernels] * len(labels))

    time = _figure(timed.time_ns[chosen], 1)
    chosen = chosen[:: math.ceil(len(chosen) * (len(columns) + 1) / _MAX_CELLS)]
    # Steps and items that do not count are at -1, and land in a spare last row and column.
    row_of = np.full(len(timed.steps) + 1, -1)
    row_of[chosen] = np.arange(len(chosen))
    width = len(columns) + 1
    ns, runs = np.zeros((2, (len(chosen) + 1) * width), np.int64)
    shapes, all_blocks = recording.shapes, 0.0
    blocks_of = shapes.grid_x.astype(float) * shapes.grid_y * shapes.grid_z
    for work, column_of, kinds in (
        (recording.kernels, of_shape, recording.kernels.shape),
        (recording.copies, of_label, label_of),
    ):
        for rows in blocks(len(work)):
            cells = row_of[timed.of_work(recording, work, rows)] * width
            if work is recording.kernels:
                all_blocks += blocks_of[kinds[rows][cells >= 0]].sum()
            cells += column_of[kinds[rows]] % width
            np.add.at(ns, cells, work.duration[rows])
            np.add.at(runs, cells, 1)
    ns, runs = (table.reshape(-1, width)[:-1, :-1] for table in (ns, runs))
    usual = runs.mean(axis=0)
    items = {item: _figure(ns[:, at], usual[at]) for item, at in columns.items() if usual[at]}
    of_kind = defaultdict(list)
    for item in items:
        if item.what == "kernel":
            of_kind[Item("kind", kind_of(item.name))].append(columns[item])
    for kind, own in of_kind.items():
        items[kind] = _figure(ns[:, own].sum(axis=1), usual[own].sum())
    gpu = _figure(ns.sum(axis=1), usual.sum())
    return Figures(len(chosen), time, gpu, items, all_blocks / len(chosen))


def _figure(times: Column, runs: float) -> Figure:
    variance = float(times.var(ddof=1)) if len(times) > 1 else 0.0
    return Figure(float(times.mean()), variance, float(runs))
