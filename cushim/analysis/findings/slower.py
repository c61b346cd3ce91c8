"""The finding that a watched process's steps became slower."""

from collections.abc import Sequence

from cushim.analysis.base.basis import Basis
from cushim.analysis.findings.model import Finding
from cushim.analysis.names.kinds import COMMUNICATION, kind_of
from cushim.analysis.names.shorten import shorten, without_signature
from cushim.analysis.watch.figures import watch_figures
from cushim.analysis.watch.model import Growth, SlowerSteps, Watch
from cushim.text import date, duration, long_duration

SLOWER_STEPS = "slower_steps"
_NAME_WIDTH = 60


def slower_findings(basis: Basis) -> list[Finding]:
    watch = basis.result(watch_figures)
    if not watch or not (slower := watch["slower_steps"]):
        return []
    before, after = slower["before_ns"], slower["after_ns"]
    how = "at" if slower["sudden"] else "gradually, from about"
    when = f"{date(slower['wall_ns'])}, {long_duration(slower['wall_ns'] - watch['wall_ns'])}"
    return [
        Finding(
            kind=SLOWER_STEPS,
            title=f"Steps became slower {how} step {slower['step']:,}",
            text=f"A step went from {duration(before)} to {duration(after)}, beginning at {when} "
            f"into the recording. The saving is for the slower steps only. {_what_grew(slower)}",
            advice=_advice(slower["grown"]),
            saving_ns=after - before,
            saving_share=(after - before) / after,
            per_step=True,
            line=None,
        )
    ]


def waits_for_others(watch: Watch | None) -> bool:
    """Whether what grew most is communication, as in every rank but the one that is slow."""
    slower = watch["slower_steps"] if watch else None
    return slower is not None and _is_communication(slower["grown"])


def _is_communication(grown: Sequence[Growth]) -> bool:
    return bool(grown) and kind_of(grown[0]["mangled"] or "") == COMMUNICATION


def _what_grew(slower: SlowerSteps) -> str:
    if not slower["sampled"]:
        return "Its kernels were too short to be sampled, so what grew is not known."
    if not (grown := slower["grown"]):
        return "The samples show no one kernel, nor idle time, to explain much of that."
    names = [without_signature(row["name"] or "") for row in grown]
    parts = [
        f"{name if row['name'] else 'idle time on the GPU'} grew from "
        f"{duration(row['before_ns'])} to {duration(row['after_ns'])}"
        for row, name in zip(grown, shorten(names, _NAME_WIDTH), strict=True)
    ]
    return f"Per step, {'; '.join(parts)}."


def _advice(grown: Sequence[Growth]) -> str:
    if _is_communication(grown):
        return "Look for a slow rank, or at the network."
    if grown and grown[0]["name"] is None:
        return "Look at what the host does: loading data, logging, or a CPU that others use."
    return "Check the GPU's clocks, whether it is shared, and whether the inputs grew."
