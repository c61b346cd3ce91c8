"""Whether a comparison rests on the runs' windows, or on what watching sampled."""

from collections.abc import Sequence
from dataclasses import replace

from cushim.analysis.model import Process
from cushim.reports.diff.measure import Measured
from cushim.reports.sections.watch import pauses_text
from cushim.text import counted, duration


def choose_sources(sides: Sequence[list[Measured]]) -> tuple[list[list[Measured]], list[bool]]:
    """Windows are exact, and serve if both runs have them. Says for each run if watching serves.

    If it does, its figures take the place of the windows'. Those of a second stand for totals.
    """
    has_windows = [any(each.process["windows"] for each in side) for side in sides]
    was_watched = [any(each.sampled for each in side) for side in sides]
    if all(has_windows):
        watched = [False, False]
    elif all(was_watched):
        watched = [True, True]
    else:
        watched = [own and not exact for own, exact in zip(was_watched, has_windows, strict=True)]
    chosen = [
        _as_watched(side) if is_watched else side
        for side, is_watched in zip(sides, watched, strict=True)
    ]
    return chosen, watched


def _as_watched(side: list[Measured]) -> list[Measured]:
    return [
        replace(each, totals=each.sampled.per_second, per_step=each.sampled.per_step)
        for each in side
        if each.sampled
    ]


def remarks(process: Process, *, per_step: bool) -> tuple[list[str], list[str]]:
    """What a gate must not pass over in a watched process, and what else bears on its figures."""
    gaps, others = [], []
    for incident in process["incidents"]:
        # A run may well be ended by a signal, but quick steps before a fault are no success.
        if incident["kind"] in ("fault", "hang") and not incident["resumed"]:
            gaps.append(f"it ended in an incident: {incident['title']}")
    if passed := len(process["incidents"]) - len(gaps):
        noun = "other incident" if gaps else "incident"
        others.append(f"it has {counted(passed, noun)}, which `cushim report` shows")
    if process["watch"] and (slower := process["watch"]["slower_steps"]):
        others.append(
            f"its steps became slower from step {slower['step']:,}, and this is their mean"
        )
    if per_step and process["watch"] and (steps := process["watch"]["steps"]) and steps["pauses"]:
        with_pauses = duration(steps["mean_ns"] + steps["pause_ns"] / steps["count"])
        others.append(
            f"its step time leaves out {pauses_text(steps)}, and would otherwise be {with_pauses}"
        )
    return gaps, others


def why_unsampled(side: Sequence[Measured]) -> str:
    """Why a watched run has no times of kernels."""
    watches = [watch for each in side if (watch := each.process["watch"])]
    if not any(watch["launches"] for watch in watches):
        return "it launched none"
    if any("kernels" in watch["too_short"] for watch in watches):
        return "its own were too short to be sampled"
    if any(watch["incident_ns"] for watch in watches):
        return "none of its own was sampled outside a hang or a fault"
    return "none of its own was sampled in the seconds that count"
