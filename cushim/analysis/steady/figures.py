"""Totals that leave out set-up, warm-up and shutdown."""

from collections.abc import Callable

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.grouping import blocks
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.ledger.busy import busy_during, traced_time
from cushim.analysis.ledger.ledger import whole_ledger
from cushim.analysis.steady.model import Steady
from cushim.analysis.steps.counted import windows_left_out
from cushim.analysis.steps.figures import TimedSteps, steady_of, timed_steps
from cushim.analysis.totals.rows import copy_table, kernel_table
from cushim.recording.select import rows_of
from cushim.recording.tables import Column, Work


def steady_figures(basis: Basis) -> Steady | None:
    """Without steady steps it covers the windows that are not set-up, if some others are."""
    recording, ledger = basis.recording, basis.result(whole_ledger)
    if ledger.impossible_windows or not ledger.devices:
        return None
    timed, chosen = basis.result(timed_steps), basis.result(steady_of)
    if timed and len(chosen):
        return _of_steps(basis, timed, chosen)
    if left_out := windows_left_out(recording):
        kept = ~np.isin(np.arange(len(recording.windows)), left_out)
        time = traced_time(recording, [row for row in ledger.windows if not row["set_up"]])
        return _figures(basis, 0, time, lambda work: kept[work.window]) if time.length else None
    return None


def _of_steps(basis: Basis, timed: TimedSteps, chosen: Column) -> Steady:
    # NO_STEP is -1, and lands in the spare last element.
    is_steady = np.zeros(len(timed.steps) + 1, bool)
    is_steady[chosen] = True

    def picks(work: Work) -> Column:
        picked = np.empty(len(work), bool)
        for rows in blocks(len(work)):
            picked[rows] = is_steady[timed.of_work(basis.recording, work, rows)]
        return picked

    return _figures(basis, len(chosen), timed.time_of(basis.recording, chosen), picks)


def _figures(basis: Basis, steps: int, time: Intervals, picks: Callable[[Work], Column]) -> Steady:
    recording = basis.recording
    return Steady(
        steps=steps,
        devices=busy_during(basis, time),
        kernels=kernel_table(basis, picks(recording.kernels)),
        copies=copy_table(rows_of(recording.copies, picks(recording.copies)), memsets=False),
    )
