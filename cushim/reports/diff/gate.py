"""`--fail-over`: whether a change is a regression."""

from typing import TypedDict

from cushim.errors import UsageError
from cushim.reports.diff.model import Diff, models_differ
from cushim.reports.diff.table import signed_percent, time_text
from cushim.text import printable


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
        raise UsageError("--fail-on gpu cannot judge kernels that were too short to be sampled")
    if change is None:
        raise UsageError("--fail-on step needs steps in both runs; record at least five of them")
    if watched and change["noise_ns"] is None:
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
    if models_differ(diff["before"], diff["after"]):
        text += " (the runs are on different GPUs)"
    return Gate(on=on, limit=limit, passed=passed, text=text)
