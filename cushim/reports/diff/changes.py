"""How two runs' figures differ, and whether chance would explain it."""

import math
from typing import NamedTuple

from cushim.reports.diff.figures import Figure, Figures
from cushim.reports.diff.model import Change, Changes, ItemChange

_MIN_STEPS = 3
# Clocks and temperature move whole runs by this share, which no spread within a run shows.
LEAST_NOISE = 0.01


class _Noise(NamedTuple):
    standard_errors: int
    least_share: float


_OF_WHOLES = _Noise(3, LEAST_NOISE)
# Among hundreds of kernels, chance would take one or two beyond three standard errors.
_OF_ROWS = _Noise(5, 0.03)


def changes_of(old: Figures, new: Figures, untimed: bool) -> Changes:
    return Changes(
        step_time=_step_change(old, new),
        gpu_time=None if untimed else _change(old.gpu, new.gpu, old, new),
        kinds=[] if untimed else _item_changes("kind", old, new),
        kernels=[] if untimed else _item_changes("kernel", old, new),
        copies=[] if untimed else _item_changes("copy", old, new),
    )


def _step_change(old: Figures, new: Figures) -> Change | None:
    if not old.time or not new.time:
        return None
    change = _change(old.time, new.time, old, new)
    is_watched = old.readings is not None or new.readings is not None
    if is_watched and not _show_spread(old, new):
        change["noise_ns"], change["verdict"] = None, "unknown"
    return change


def _show_spread(old: Figures, new: Figures) -> bool:
    return min(each.readings or each.steps for each in (old, new)) >= _MIN_STEPS


def _change(
    before: Figure, after: Figure, old: Figures, new: Figures, rule: _Noise = _OF_WHOLES
) -> Change:
    difference = after.ns - before.ns
    noise = None
    # The error of sampling follows from the number of samples, however short a run is.
    if (old.is_sampled and new.is_sampled) or _show_spread(old, new):
        error = math.sqrt(before.variance / old.steps + after.variance / new.steps)
        noise = max(rule.standard_errors * error, rule.least_share * before.ns)
    if not old.is_sampled and not new.is_sampled and bool(before.runs) != bool(after.runs):
        verdict = "new" if after.runs else "gone"
    elif abs(difference) <= (noise or 0):
        verdict = "same"
    elif old.is_sampled and not (before.ns and after.ns):
        verdict = "new" if after.ns else "gone"
    else:
        verdict = "slower" if difference > 0 else "faster"
    return Change(
        before_ns=before.ns,
        after_ns=after.ns,
        change_ns=difference,
        change=difference / before.ns if before.ns else None,
        noise_ns=noise,
        verdict=verdict,
    )


def _item_changes(what: str, old: Figures, new: Figures) -> list[ItemChange]:
    """Real changes first, and the largest of them."""
    rows: list[ItemChange] = []
    for item in old.items | new.items:
        before, after = old.items.get(item, old.unseen), new.items.get(item, new.unseen)
        if item.what == what:
            change = _change(before, after, old, new, _OF_ROWS)
            rows.append(
                {
                    "name": item.name,
                    **change,
                    "before_count": None if old.is_sampled else before.runs,
                    "after_count": None if new.is_sampled else after.runs,
                }
            )
    return sorted(rows, key=lambda row: (row["verdict"] == "same", -abs(row["change_ns"])))
