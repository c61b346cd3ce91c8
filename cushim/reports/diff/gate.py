"""`--fail-over`: whether a change is a regression."""

from typing import TypedDict

from cushim.analysis.names.shorten import shorten, without_signature
from cushim.errors import UsageError
from cushim.reports.diff.changes import LEAST_NOISE
from cushim.reports.diff.model import Change, Changes, Diff, models_differ
from cushim.reports.diff.table import signed_percent, time_text
from cushim.text import printable

# So many pauses are a habit of the run, and not an accident.
_RECURRING_PAUSES = 3
_NAME_WIDTH = 60


class Gate(TypedDict):
    on: str
    limit: float
    passed: bool
    text: str


def judge(diff: Diff, on: str | None, limit: float) -> Gate:
    """Raises `UsageError` where the recordings could hide a regression."""
    if diff["gaps"]:
        raise UsageError(
            "\n".join(["--fail-over cannot judge these", *map(printable, diff["gaps"])])
        )
    watched = diff["before"]["source"] == "watching"
    on = on or ("step" if watched else "gpu")
    if watched and not diff["per_step"]:
        raise UsageError("--fail-over needs steps in both of two watched runs, and one has none")
    changes = diff["per_work"] or diff
    change = changes["gpu_time"] if on == "gpu" else changes["step_time"]
    if change is None and on == "gpu":
        raise UsageError("--fail-on gpu cannot judge kernels that were not sampled")
    if change is None:
        raise UsageError("--fail-on step needs steps in both runs; record at least five of them")
    if watched and (not diff["step_time"] or diff["step_time"]["noise_ns"] is None):
        raise UsageError("--fail-over needs at least three seconds of steps in each watched run")
    what = "step time" if on == "step" else f"GPU time{' per step' * diff['per_step']}"
    if diff["per_work"]:
        what = f"{what.removesuffix(' per step')} per unit of work"
    if not change["after_ns"]:
        raise UsageError("--fail-over cannot judge these: none of that work is in the run after")
    over = change["change_ns"] > limit * change["before_ns"]
    passed = not over or change["verdict"] == "same"
    text = f"{what} changed by {signed_percent(change['change'])}, "
    text += f"{'over' if over else 'within'} the limit of {limit * 100:g}%"
    if over and passed:
        noise = time_text(change["noise_ns"] or 0)
        text += f" but within the noise of {noise}; record more steps to tell"
        if watched and change["change_ns"] > LEAST_NOISE * change["before_ns"]:
            raise UsageError(f"--fail-over cannot judge these: {text}{_most_grown(changes)}")
    if watched and not passed:
        text += _most_grown(changes)
    if watched and passed and on == "step":
        _refuse_more_pauses(diff, change, limit)
    if models_differ(diff["before"], diff["after"]):
        text += " (the runs are on different GPUs)"
    return Gate(on=on, limit=limit, passed=passed, text=text)


def _most_grown(changes: Changes) -> str:
    for row in changes["kernels"]:
        if row["verdict"] in ("slower", "new"):
            (name,) = shorten([without_signature(row["name"])], _NAME_WIDTH)
            return printable(
                f"; of the kernels, {name} grew most, by {time_text(row['change_ns'])}"
            )
    return ""


def _refuse_more_pauses(diff: Diff, change: Change, limit: float) -> None:
    """They may be a loader that has become late, or only a server with fewer requests."""
    before, after = (
        time + side["pause_ns"] / (side["work"] or 1)
        for time, side in (
            (change["before_ns"], diff["before"]),
            (change["after_ns"], diff["after"]),
        )
    )
    allowed = max(limit * before, change["noise_ns"] or 0)
    if diff["after"]["pauses"] >= _RECURRING_PAUSES and after - before > allowed:
        raise UsageError(
            f"--fail-over cannot judge these: step time changed by "
            f"{signed_percent(change['change'])} without pauses, but by "
            f"{signed_percent(after / before - 1)} with them, and the run after pauses again and "
            "again. If that is expected, use --fail-on gpu"
        )
