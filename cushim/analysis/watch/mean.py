"""The mean time of a loop's steps, and how far chance may have moved it."""

import math

import numpy as np

from cushim.analysis.watch.loops import Readings
from cushim.analysis.watch.pauses import running_level
from cushim.analysis.watch.profile import Estimate
from cushim.recording.tables import Column

# The level's wandering is measured between so many stretches of the run.
_STRETCHES = 10
# Neighbouring stretches are alike, so the moves between them understate it by about this factor.
_UNDERSTATED = 2
# A move between two stretches that is so many times the median move is a shift, and not chance.
_SHIFT = 4


def mean_step(readings: Readings) -> Estimate:
    """Each step counts once, so a slow second, which has fewer of them, counts for less.

    The error is that of the readings around their level, and that of the level's wandering. A shift
    to another level is a fact about the run, and must not widen what a comparison lets through.
    """
    weights = readings.steps / readings.steps.sum()
    level = running_level(readings.step_ns)
    scatter = math.sqrt(float(np.square(weights * (readings.step_ns - level)).sum()))
    return Estimate(readings.mean_ns(), math.hypot(scatter, _wandering(level)))


def _wandering(level: Column) -> float:
    if len(level) < 2:
        return 0
    means = [each.mean() for each in np.array_split(level, min(len(level), _STRETCHES))]
    moves = np.abs(np.diff(means))
    moves = np.minimum(moves, _SHIFT * np.median(moves))
    return _UNDERSTATED * math.sqrt(float(np.square(moves).mean()) / len(means))
