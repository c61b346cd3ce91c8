"""A watched run, reduced to what is compared."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import kind_of
from cushim.analysis.selection import Selection
from cushim.analysis.watch.loops import main_loop
from cushim.analysis.watch.profile import Estimate, profile_of, step_time, without_pauses
from cushim.analysis.watch.slower import slower_steps
from cushim.analysis.watch.span import headline_of
from cushim.recording.tables import Column, Recording
from cushim.reports.diff.figures import Figure, Figures, Item

# The first reading holds warm-up, and the last the end of the job. They go if so many remain.
_ENOUGH_WITHOUT_EDGES = 3


class Sampled(NamedTuple):
    per_second: Figures
    per_step: Figures | None


def sampled_figures(recording: Recording, selection: Selection) -> Sampled | None:
    seconds = recording.seconds
    if not seconds.duration.any():
        return None
    loop = main_loop(seconds)
    headline = headline_of(seconds, loop)
    count = int(np.count_nonzero(seconds.duration[headline.seconds]))
    per_second = _figures(recording, selection, headline.seconds, None, count)
    if headline.of != "steps":
        return Sampled(per_second, None)
    # A slowdown within the run is no noise, and must not widen what a gate lets through.
    drifts = slower_steps(recording, loop) is None
    if not loop.traced.all():
        loop = loop[~loop.traced]
    if len(loop) - 2 >= _ENOUGH_WITHOUT_EDGES:
        loop = loop[1:-1]
    loop = without_pauses(loop)
    step, steps = step_time(loop.step_ns, drifts=drifts), int(loop.steps.sum())
    per_step = _figures(recording, selection, loop.mask(seconds), step, steps)
    launches = float(loop.launches.sum()) / steps
    return Sampled(per_second, replace(per_step, readings=len(loop), launches=launches))


def _figures(
    recording: Recording, selection: Selection, chosen: Column, step: Estimate | None, count: int
) -> Figures:
    """Of one step, or without that of one second. `count` says of how many it is the mean."""

    def figure(parts: list[Estimate]) -> Figure:
        variance = sum(each.error**2 for each in parts) * count
        return Figure(sum(each.ns for each in parts), variance, 0)

    profile = profile_of(recording, chosen, step or Estimate(1e9, 0))
    kernels = {
        name: time for name, time in (profile.kernels or {}).items() if selection.has_kernel(name)
    }
    parts = defaultdict(list)
    for name, time in kernels.items():
        parts[Item("kernel", kernel_name(name))].append(time)
        parts[Item("kind", kind_of(name))].append(time)
    whole = [profile.work] if profile.work and not selection.kernels else list(kernels.values())
    return Figures(
        steps=count,
        time=figure([step]) if step else None,
        gpu=figure(whole),
        items={item: figure(own) for item, own in parts.items()},
        readings=count,
        unseen=figure([profile.unseen]),
        is_sampled=profile.work is not None,
    )
