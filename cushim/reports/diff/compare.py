"""What changed between two runs, and whether chance would explain it. See docs/diff.md."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from cushim.analysis.inputs import Inputs
from cushim.errors import CushimError, UsageError
from cushim.reports.diff.measure import Figure, Figures, Measured, mean_of, measure
from cushim.reports.layout import process_label
from cushim.text import counted

DIFF_FORMAT = 1
_MIN_STEPS = 3
SIDES = ("before", "after")
# Steps whose launches or blocks differ by this factor may well do different amounts of work.
_OTHER_SIZE = 1.5


class _Noise(NamedTuple):
    standard_errors: int
    # Clocks and temperature move whole runs, which no spread within a run shows.
    least_share: float


_OF_WHOLES = _Noise(3, 0.01)
# Among hundreds of kernels, chance would take one or two beyond three standard errors.
_OF_ROWS = _Noise(5, 0.03)


class Change(TypedDict):
    before_ns: float
    after_ns: float
    change_ns: float
    change: float | None
    noise_ns: float | None
    verdict: str


class ItemChange(Change):
    name: str
    before_count: float
    after_count: float


class Side(TypedDict):
    processes: int
    steps: float
    models: list[str]
    work: float | None


class Changes(TypedDict):
    step_time: Change | None
    gpu_time: Change | None
    kinds: list[ItemChange]
    kernels: list[ItemChange]
    copies: list[ItemChange]


class Diff(Changes):
    format: int
    per_step: bool
    before: Side
    after: Side
    warnings: list[str]
    gaps: list[str]
    per_work: Changes | None


def compare(before: Inputs, after: Inputs, work: Sequence[float] | None = None) -> Diff:
    """`work` is how much a step does, before and after."""
    sides = [_at_work(measure(inputs)) for inputs in (before, after)]
    per_step = all(any(each.per_step for each in side) for side in sides)
    if work and not per_step:
        name = "after" if any(each.per_step for each in sides[0]) else "before"
        raise UsageError(
            f"--work is for one step, but the run {name} has no steps; record at least five of "
            "them, or leave --work out to compare totals"
        )
    used = [[each for each in side if each.per_step or not per_step] for side in sides]
    old, new = (
        mean_of([each.per_step if per_step and each.per_step else each.totals for each in side])
        for side in used
    )
    untimed = [
        f"{name}: no GPU times; record with --measure gpu, and see what `cushim report` warns of"
        for name, side in zip(SIDES, used, strict=True)
        if not any(each.process["devices"] for each in side)
    ]
    if untimed and not per_step:
        raise CushimError("\n".join(["there is nothing to compare", *untimed]))
    if not untimed and not old.items and not new.items and before.selection.kernels:
        raise CushimError(before.selection.no_kernel_matches())

    gaps = list(untimed)
    first, second = (
        Side(processes=len(side), steps=figures.steps, models=_models(side), work=own)
        for side, figures, own in zip(used, (old, new), work or (None, None), strict=True)
    )
    warnings = list(_mismatches(sides, used, per_step))
    if models_differ(first, second):
        warnings.append(
            f"the runs are on different GPUs: {' and '.join(first['models'])} before, and "
            f"{' and '.join(second['models'])} after. A change may be the GPU's, and not the code's"
        )
    if per_step:
        warnings += _other_work(used, old, new, is_given=bool(work))
    for name, inputs, side in zip(SIDES, (before, after), used, strict=True):
        gaps += [f"{name}: {problem}" for problem in inputs.problems]
        for each in side:
            who = f"{name}, {process_label(each.process)}"
            warnings += [f"{who}: {text}" for text in each.process["warnings"]]
            if not untimed and _lacks_work(each, per_step):
                gaps.append(f"{who}: some of its GPU work was not timed, or is missing")
    return Diff(
        format=DIFF_FORMAT,
        per_step=per_step,
        before=first,
        after=second,
        warnings=gaps + warnings,
        gaps=gaps,
        **_changes(old, new, bool(untimed)),
        per_work=_changes(old.per(work[0]), new.per(work[1]), bool(untimed)) if work else None,
    )


def models_differ(before: Side, after: Side) -> bool:
    return bool(before["models"] and after["models"]) and before["models"] != after["models"]


def _models(side: list[Measured]) -> list[str]:
    rows = (row for each in side for row in each.process["devices"])
    return sorted({row["model"] for row in rows if row["model"]})


def _changes(old: Figures, new: Figures, untimed: bool) -> Changes:
    return Changes(
        step_time=_change(old.time, new.time, old, new) if old.time and new.time else None,
        gpu_time=None if untimed else _change(old.gpu, new.gpu, old, new),
        kinds=[] if untimed else _item_changes("kind", old, new),
        kernels=[] if untimed else _item_changes("kernel", old, new),
        copies=[] if untimed else _item_changes("copy", old, new),
    )


def _at_work(side: list[Measured]) -> list[Measured]:
    """Leaves out idle processes, since a launcher among them would halve the average."""
    return [each for each in side if each.process["launches"] or each.process["devices"]] or side


def _lacks_work(measured: Measured, per_step: bool) -> bool:
    """Figures per step leave out the steps with unknown work, but totals would be too low."""
    process = measured.process
    if not process["devices"] or process["dropped"]["calls"] or process["dropped"]["gpu"]:
        return True
    return not per_step and bool(
        process["untimed_launches"] or process["unfinished"] or not process["complete"]
    )


def _mismatches(
    sides: Sequence[list[Measured]], used: Sequence[list[Measured]], per_step: bool
) -> Iterator[str]:
    for name, side, own in zip(SIDES, sides, used, strict=True):
        if left_out := len(side) - len(own):
            yield f"{name}: {counted(left_out, 'process')} with no steps left out"
        if not per_step and any(each.per_step for each in side):
            yield f"only the run {name} has steps, so totals are compared: do both hold equal work?"
    if len(used[0]) != len(used[1]):
        yield f"{counted(len(used[0]), 'process')} before, and {len(used[1]):,} after"


def _other_work(
    used: Sequence[list[Measured]], old: Figures, new: Figures, *, is_given: bool
) -> Iterator[str]:
    question = "is it the same piece of work? If not, say how much each does with --work"
    if is_given:
        question = "are these the steps that --work describes?"
    loops = [side[0].process["steps"] for side in used]
    launches = [loop["launches_per_step"] if loop else 0 for loop in loops]
    fewer, more = sorted((old.blocks, new.blocks))
    if all(launches) and max(launches) >= _OTHER_SIZE * min(launches):
        before, after = launches
        yield f"a step has {counted(before, 'launch')} before and {after:,} after: {question}"
    elif fewer and more >= _OTHER_SIZE * fewer and not is_given:
        when = "after as before" if new.blocks == more else "before as after"
        yield f"a step runs {more / fewer:,.1f} times as many blocks of threads {when}: {question}"


def _change(
    before: Figure, after: Figure, old: Figures, new: Figures, rule: _Noise = _OF_WHOLES
) -> Change:
    difference = after.ns - before.ns
    noise = None
    if min(old.steps, new.steps) >= _MIN_STEPS:
        error = math.sqrt(before.variance / old.steps + after.variance / new.steps)
        noise = max(rule.standard_errors * error, rule.least_share * before.ns)
    if bool(before.runs) != bool(after.runs):
        verdict = "new" if after.runs else "gone"
    elif abs(difference) <= (noise or 0):
        verdict = "same"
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
        before, after = old.items.get(item, Figure()), new.items.get(item, Figure())
        if item.what == what:
            change = _change(before, after, old, new, _OF_ROWS)
            rows.append(
                {
                    "name": item.name,
                    **change,
                    "before_count": before.runs,
                    "after_count": after.runs,
                }
            )
    return sorted(rows, key=lambda row: (row["verdict"] == "same", -abs(row["change_ns"])))
