"""The page's tables and series, each of a bounded size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cushim.analysis.ledger.model import shown_rank
from cushim.analysis.model import Process
from cushim.analysis.names.kinds import KINDS, kind_of
from cushim.analysis.steps.figures import TimedSteps
from cushim.analysis.totals.model import KernelRow
from cushim.reports.layout import only_watched, process_label
from cushim.reports.page.names import Names

_MAX_KERNELS = 1000
_MAX_POINTS = 2000


def kernel_tables(processes: Sequence[Process], names: Names, top: int | None) -> dict[str, Any]:
    """The table of all kernels. Its `steady` is that of the steady steps, if there are any."""
    table = _kernel_table([row for each in processes for row in each["kernels"]], names, top)
    steady = [row for each in processes for row in (each["steady"] or each)["kernels"]]
    has_steady = steady and any(each["steady"] for each in processes)
    return {**table, "steady": _kernel_table(steady, names, top) if has_steady else None}


def _kernel_table(rows: Sequence[KernelRow], names: Names, top: int | None) -> dict[str, Any]:
    """Joins the rows of one kernel, which then has no median. The kinds' sums are of all rows."""
    joined: dict[str, dict[str, Any]] = {}
    for row in rows:
        if (known := joined.get(row["mangled"])) is None:
            keys = ("count", "own_ns", "total_ns", "median_ns", "min_ns", "max_ns")
            joined[row["mangled"]] = {key: value for key, value in row.items() if key in keys}
        else:
            known["count"] += row["count"]
            known["own_ns"] += row["own_ns"]
            known["total_ns"] += row["total_ns"]
            known["median_ns"] = None
            known["min_ns"] = min(known["min_ns"], row["min_ns"])
            known["max_ns"] = max(known["max_ns"], row["max_ns"])
    kinds = {kind: {"kind": kind, "own_ns": 0, "count": 0, "names": 0} for kind in KINDS}
    for mangled, figures in joined.items():
        sums: dict[str, Any] = kinds[kind_of(mangled)]
        sums["own_ns"] += figures["own_ns"]
        sums["count"] += figures["count"]
        sums["names"] += 1
    largest = sorted(joined, key=lambda mangled: -joined[mangled]["own_ns"])
    return {
        "kinds": [sums for sums in kinds.values() if sums["count"]],
        "rows": [
            {"name": names.kernel(mangled), "kind": kind_of(mangled), **joined[mangled]}
            for mangled in largest[: min(top or _MAX_KERNELS, _MAX_KERNELS)]
        ],
    }


def step_series(timed: TimedSteps | None, origin: int) -> dict[str, Any] | None:
    """A point stands for `size` steps, with their mean and extremes, so that no stall is lost."""
    if timed is None:
        return None
    times, steps = timed.time_ns, timed.steps
    size = -(-len(times) // _MAX_POINTS)
    firsts = np.arange(0, len(times), size)
    counts = np.diff(firsts, append=len(times))
    return {
        "size": size,
        "warm_up": int(np.count_nonzero(steps.warm_up)),
        "mean": (np.add.reduceat(times, firsts) // counts).tolist(),
        "min": np.minimum.reduceat(times, firsts).tolist(),
        "max": np.maximum.reduceat(times, firsts).tolist(),
        "start": (steps.start_ns[firsts] - origin).tolist(),
        "end": (timed.done_ns[firsts + counts - 1] - origin).tolist(),
    }


def rank_row(process: Process, names: Names) -> dict[str, Any]:
    split, steps, watch = process["time"], process["steps"], process["watch"]
    return {
        "label": names.text(process_label(process)),
        "rank": shown_rank(process),
        "pid": process["pid"],
        "launches": process["launches"],
        "steps": steps and steps["count"],
        "step_ns": steps and steps["median_ns"],
        "only_watched": only_watched(process),
        "watch": watch
        and {
            "steps": watch["steps"] and watch["steps"]["count"],
            "step_ns": watch["steps"] and watch["steps"]["median_ns"],
            "busy_share": watch["busy_share"],
            "launches": watch["launches"],
            "incidents": len(process["incidents"]),
        },
        "warnings": len(process["warnings"]),
        "time": split
        and {
            "steps": split["steps"],
            "time_ns": round(split["time_ns"]),
            "working": {name: round(ns) for name, ns in split["working"].items() if ns},
            "idle": {name: round(ns) for name, ns in split["idle"].items() if ns},
        },
    }
