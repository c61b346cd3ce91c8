"""The loops inside a step, such as its layers, tokens or experts."""

import numpy as np

from cushim.analysis.steps.cycles import median, similar
from cushim.analysis.steps.model import Level
from cushim.analysis.steps.thresholds import INNER_SPAN_DIVISOR
from cushim.recording.tables import Column

_MAX_LEVELS = 3
# Two alike distances, of two kernels, are the least that shows a loop.
_FEWEST_TURNS = 3
_FEWEST_KERNELS = 2
# A kernel marks a loop's turns if this share of its launches are in one run of alike distances.
_RUN_SHARE = 0.7


def levels_in(tokens: Column) -> list[Level]:
    """The loop with the longest turn that fills much of these launches, then the one inside it."""
    levels: list[Level] = []
    while len(levels) < _MAX_LEVELS and (at := _main_loop(tokens)) is not None:
        levels.append(Level(turns=len(at), launches=median(np.diff(at))))
        middle = (len(at) - 1) // 2
        tokens = tokens.take(np.arange(at[middle], at[middle + 1]), mode="wrap")
    return levels


def _main_loop(tokens: Column) -> Column | None:
    order = np.argsort(tokens, kind="stable")
    runs: dict[tuple[int, int], list[Column]] = {}
    for at in np.split(order, np.flatnonzero(np.diff(tokens[order])) + 1):
        if len(at) >= _FEWEST_TURNS and len(run := _longest_run(at, len(tokens))) >= _FEWEST_TURNS:
            period = median(np.diff(run))
            if INNER_SPAN_DIVISOR * len(run) * period >= len(tokens):
                runs.setdefault((period, len(run)), []).append(run)
    agreed = {key: found for key, found in runs.items() if len(found) >= _FEWEST_KERNELS}
    if not agreed:
        return None
    longest = max(period for period, _ in agreed)
    return max(
        (found for (period, _), found in agreed.items() if similar(period, longest)), key=len
    )[0]


def _longest_run(at: Column, size: int) -> Column:
    """The launches may have been cut in the middle of a run, which then goes on at their start."""
    first = int(np.diff(at, prepend=at[-1] - size).argmax())
    at = np.append(at[first:], at[:first] + size)
    gaps = np.diff(at)
    runs = np.split(at, np.flatnonzero(~similar(gaps, median(gaps))) + 1)
    run = max(runs, key=len)
    return run if len(run) >= _RUN_SHARE * len(at) else at[:0]
