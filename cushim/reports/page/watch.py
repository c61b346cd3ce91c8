"""What the page shows of a watched process, in a bounded size."""

from typing import Any

from cushim.analysis.model import Process
from cushim.analysis.names.kinds import kind_of
from cushim.analysis.watch.model import Watch
from cushim.analysis.watch.series import series_of
from cushim.recording.tables import Recording
from cushim.reports.page.names import Names
from cushim.reports.sections.watch import busy_lines, kernel_basis

_POINTS = 1000
_MAX_KERNELS = 1000
_MAX_MARKS = 50


def watch_course(recording: Recording, process: Process) -> dict[str, Any] | None:
    """The series, with times in milliseconds of Unix time, and what happened when."""
    if not (watch := process["watch"]) or not watch["duration_ns"]:
        return None
    series = series_of(recording, _POINTS)
    marks: list[tuple[int, str]] = [
        (each["wall_ns"] or 0, each["kind"]) for each in process["incidents"][-_MAX_MARKS:]
    ]
    if slower := watch["slower_steps"]:
        marks.append((slower["wall_ns"], "slower"))
    middles = zip(series["wall_ns"], series["duration_ns"], strict=True)
    return {
        "time": [(start + length // 2) // 10**6 for start, length in middles],
        "point_ns": max(series["duration_ns"]),
        "step": series["step"],
        "step_ns": series["step_ns"],
        "longest_step_ns": series["longest_step_ns"],
        "busy_share": series["busy_share"],
        "launch_rate": [
            round(launches * 1e9 / length)
            for launches, length in zip(series["launches"], series["duration_ns"], strict=True)
        ],
        "facts": list(busy_lines(watch)),
        "marks": [{"time": wall_ns // 10**6, "label": label} for wall_ns, label in marks],
    }


def sampled_table(watch: Watch | None, names: Names, top: int | None) -> dict[str, Any] | None:
    if not watch or not watch["kernels"]:
        return None
    rows = [
        {
            "name": names.kernel(row["mangled"]),
            "kind": kind_of(row["mangled"]),
            "share": row["share"],
            "total_ns": row["total_ns"],
            "samples": row["samples"],
        }
        for row in watch["kernels"][: min(top or _MAX_KERNELS, _MAX_KERNELS)]
    ]
    return {"basis": kernel_basis(watch), "count": len(watch["kernels"]), "rows": rows}
