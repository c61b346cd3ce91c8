"""What is compared of two runs, and what must be said beside it. See docs/diff.md."""

from collections.abc import Iterator, Sequence

from cushim.analysis.incidents.who import has_launched
from cushim.analysis.inputs import Inputs
from cushim.errors import CushimError, UsageError
from cushim.reports.diff.changes import changes_of
from cushim.reports.diff.figures import Figures, mean_of
from cushim.reports.diff.measure import Measured, measure
from cushim.reports.diff.model import DIFF_FORMAT, SIDES, Diff, Side, models_differ
from cushim.reports.diff.sources import choose_sources, remarks, why_unsampled
from cushim.reports.layout import process_label
from cushim.text import counted

# Steps whose launches or blocks differ by this factor may well do different amounts of work.
_OTHER_SIZE = 1.5


def compare(before: Inputs, after: Inputs, work: Sequence[float] | None = None) -> Diff:
    """`work` is how much a step does, before and after."""
    sides = [_at_work(measure(inputs)) for inputs in (before, after)]
    sides, watched = choose_sources(sides)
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
    untimed = list(_untimed(used, (old, new), watched))
    if untimed and not per_step:
        raise CushimError("\n".join(["there is nothing to compare", *untimed]))
    if not untimed and not old.items and not new.items and before.selection.kernels:
        raise CushimError(before.selection.no_kernel_matches())

    # The step times of two watched runs are sound, whether or not their kernels were sampled.
    gaps, warnings = ([], list(untimed)) if all(watched) else (list(untimed), [])
    first, second = (
        Side(
            processes=len(side),
            steps=figures.steps if per_step else 0,
            models=_models(side),
            work=own,
            source="watching" if is_watched else "windows",
            busy_share=_busy_share(side) if is_watched else None,
            pauses=_pauses(side)[0] if is_watched and per_step else 0,
            pause_ns=_pauses(side)[1] if is_watched and per_step else 0,
        )
        for side, figures, own, is_watched in zip(
            used, (old, new), work or (None, None), watched, strict=True
        )
    )
    warnings += _mismatches(sides, used, per_step, all(watched))
    if models_differ(first, second):
        warnings.append(
            f"the runs are on different GPUs: {' and '.join(first['models'])} before, and "
            f"{' and '.join(second['models'])} after. A change may be the GPU's, and not the code's"
        )
    if per_step:
        warnings += _other_work(used, old, new, is_given=bool(work))
    for name, inputs, side, is_watched in zip(SIDES, (before, after), used, watched, strict=True):
        gaps += [f"{name}: {problem}" for problem in inputs.problems]
        for each in side:
            who = f"{name}, {process_label(each.process)}"
            warnings += [f"{who}: {text}" for text in each.process["warnings"]]
            if is_watched:
                ended, passed = remarks(each.process, per_step=per_step)
                gaps += [f"{who}: {text}" for text in ended]
                warnings += [f"{who}: {text}" for text in passed]
            elif not untimed and _lacks_work(each, per_step):
                gaps.append(f"{who}: some of its GPU work was not timed, or is missing")
    return Diff(
        format=DIFF_FORMAT,
        per_step=per_step,
        before=first,
        after=second,
        warnings=gaps + warnings,
        gaps=gaps,
        **changes_of(old, new, bool(untimed)),
        per_work=changes_of(old.per(work[0]), new.per(work[1]), bool(untimed)) if work else None,
    )


def _untimed(
    used: Sequence[list[Measured]], figures: Sequence[Figures], watched: Sequence[bool]
) -> Iterator[str]:
    """Why the GPU's times cannot be compared."""
    if watched[0] != watched[1]:
        one, other = SIDES if watched[0] else SIDES[::-1]
        yield (
            f"the run {one} was only watched and the run {other} has only windows, so only step "
            "times are compared, and tracing may have lengthened those in the windows. "
            "Record both runs in the same way"
        )
        return
    for name, side, own in zip(SIDES, used, figures, strict=True):
        if watched[0] and not own.is_sampled:
            yield f"{name}: no kernels are compared, as {why_unsampled(side)}"
        elif not watched[0] and not any(each.process["devices"] for each in side):
            yield (
                f"{name}: no GPU times; record with --measure gpu, "
                "and see what `cushim report` warns of"
            )


def _models(side: list[Measured]) -> list[str]:
    watches = [watch for each in side if (watch := each.process["watch"])]
    models = {row["model"] for each in side for row in each.process["devices"]}
    models |= {row["model"] for watch in watches for row in watch["devices"]}
    return sorted(filter(None, models))


def _busy_share(side: list[Measured]) -> float | None:
    shares = [watch["busy_share"] for each in side if (watch := each.process["watch"])]
    known = [share for share in shares if share is not None]
    return sum(known) / len(known) if known else None


def _pauses(side: list[Measured]) -> tuple[float, float]:
    """How many the average process has, and their time for each of its steps."""
    watches = [watch for each in side if (watch := each.process["watch"])]
    loops = [steps for watch in watches if (steps := watch["steps"])]
    return (
        sum(each["pauses"] for each in loops) / len(side),
        sum(each["pause_ns"] / each["count"] for each in loops) / len(side),
    )


def _at_work(side: list[Measured]) -> list[Measured]:
    """Leaves out idle processes, since a launcher among them would halve the average."""
    return [each for each in side if has_launched(each.process) or each.process["devices"]] or side


def _lacks_work(measured: Measured, per_step: bool) -> bool:
    """Figures per step leave out the steps with unknown work, but totals would be too low."""
    process = measured.process
    if not process["devices"] or process["dropped"]["calls"] or process["dropped"]["gpu"]:
        return True
    return not per_step and bool(
        process["untimed_launches"] or process["unfinished"] or not process["complete"]
    )


def _mismatches(
    sides: Sequence[list[Measured]], used: Sequence[list[Measured]], per_step: bool, watched: bool
) -> Iterator[str]:
    instead = "seconds are" if watched else "totals are"
    for name, side, own in zip(SIDES, sides, used, strict=True):
        if left_out := len(side) - len(own):
            yield f"{name}: {counted(left_out, 'process')} with no steps left out"
        if not per_step and any(each.per_step for each in side):
            yield f"only the run {name} has steps, so {instead} compared: do both hold equal work?"
    if len(used[0]) != len(used[1]):
        yield f"{counted(len(used[0]), 'process')} before, and {len(used[1]):,} after"


def _other_work(
    used: Sequence[list[Measured]], old: Figures, new: Figures, *, is_given: bool
) -> Iterator[str]:
    question = "is it the same piece of work? If not, say how much each does with --work"
    if is_given:
        question = "are these the steps that --work describes?"
    loops = [side[0].process["steps"] for side in used]
    launches = [
        round(own.launches) or (loop["launches_per_step"] if loop else 0)
        for loop, own in zip(loops, (old, new), strict=True)
    ]
    fewer, more = sorted((old.blocks, new.blocks))
    if all(launches) and max(launches) >= _OTHER_SIZE * min(launches):
        before, after = launches
        yield f"a step has {counted(before, 'launch')} before and {after:,} after: {question}"
    elif fewer and more >= _OTHER_SIZE * fewer and not is_given:
        when = "after as before" if new.blocks == more else "before as after"
        yield f"a step runs {more / fewer:,.1f} times as many blocks of threads {when}: {question}"
