"""What a late rank was doing while the others waited: its step, less that of a usual rank."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cushim.analysis.collectives.lateness import Late
from cushim.analysis.collectives.timings import Timings
from cushim.analysis.findings.model import Finding, LongerKernel
from cushim.analysis.findings.sharing import Sharer
from cushim.analysis.findings.words import PAUSES
from cushim.analysis.lines.files import short_place
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import COMMUNICATION, kind_of
from cushim.analysis.names.shorten import shorten, without_signature
from cushim.analysis.steady.model import Steady
from cushim.analysis.totals.model import KernelRow
from cushim.analysis.watch.model import Watch
from cushim.text import duration, printable

# Idle time or a kernel is named from this share of the delay.
_TELLING = 0.2
_KERNELS = 3
_NAME_WIDTH = 60
_HOST_ADVICE = "Look at what its host does: loading data, logging, or a CPU that others use."


class Worker(Sharer):
    findings: list[Finding]
    kernels: list[KernelRow]
    steady: Steady | None
    watch: Watch | None


@dataclass(frozen=True)
class Instead:
    sentences: list[str]
    advice: str | None
    idle_ns: float | None
    line: str | None
    kernels: list[LongerKernel]


class _Shares(NamedTuple):
    """Of a process's time."""

    idle: float | None
    kernels: dict[str, float]  # by mangled name


def done_instead(
    processes: Sequence[Worker], timings: Mapping[int, Timings], late: Late, *, takes_turns: bool
) -> Instead:
    pair = processes[late.process], processes[late.usual]
    in_windows = all(each["time"] for each in pair)
    where, line = _line(pair[0], timings[late.process].lines, timings[late.usual].lines, late.share)
    at_line = f", mostly {where} {line}" if line else ""
    if takes_turns:
        text = f"It launches them late{at_line}. Its GPU is shared, so only that is counted."
        return Instead([text], _HOST_ADVICE, None, line, [])

    own, usual = (_traced(each) if in_windows else _sampled(each) for each in pair)
    scale, least = late.step_ns or late.time_ns, _TELLING * late.share
    idle = None if own.idle is None or usual.idle is None else max(own.idle - usual.idle, 0)
    extra = {
        name: share - usual.kernels.get(name, 0)
        for name, share in own.kernels.items()
        if usual.kernels and kind_of(name) != COMMUNICATION
    }
    kernels = [
        LongerKernel(name=kernel_name(name), mangled=name, extra_ns=extra[name] * scale)
        for name in sorted(extra, key=lambda name: -extra[name])[:_KERNELS]
        if extra[name] >= least
    ]
    sentences = []
    idles = idle is not None and idle >= least
    if idles:
        sentences.append(
            f"Its GPU idles {duration((idle or 0) * scale)} more than is usual{at_line}."
        )
    if kernels:
        names = shorten([without_signature(each["name"]) for each in kernels], _NAME_WIDTH)
        parts = [
            f"{duration(each['extra_ns'])} more in {printable(name)}"
            for each, name in zip(kernels, names, strict=True)
        ]
        sentences.append(f"It spends {', and '.join(parts)}.")
    elif (spread := sum(extra.values())) >= least:
        sentences.append(f"Its kernels take {duration(spread * scale)} more, and none stands out.")
    return Instead(
        sentences or ["What it does meanwhile does not show in its GPU's figures."],
        _HOST_ADVICE if idles and len(sentences) == 1 else None,
        None if idle is None else idle * scale,
        line if idles else None,
        kernels,
    )


def _traced(process: Worker) -> _Shares:
    split, scope = process["time"], process["steady"] or process
    span = max((each["span_ns"] for each in scope["devices"]), default=0)
    if not split or not span:
        return _Shares(None, {})
    kernels: dict[str, float] = defaultdict(float)
    for row in scope["kernels"]:
        kernels[row["mangled"]] += row["own_ns"] / span
    return _Shares(sum(split["idle"].values()) / split["time_ns"], kernels)


def _sampled(process: Worker) -> _Shares:
    if not (watch := process["watch"]) or watch["busy_share"] is None:
        return _Shares(None, {})
    busy = watch["busy_share"]
    return _Shares(1 - busy, {row["mangled"]: row["share"] * busy for row in watch["kernels"]})


def _line(
    process: Worker, own: Mapping[str, float], usual: Mapping[str, float], delay: float
) -> tuple[str, str | None]:
    """Without samples, a window knows only the line that ends a pause."""
    for finding in process["findings"]:
        if finding["kind"] in PAUSES and finding["line"]:
            where = "with its host at" if "places" in finding else "in pauses that end at"
            return where, finding["line"]
    more = {line: share - usual.get(line, 0) for line, share in own.items()}
    line = max(more, key=more.__getitem__, default=None)
    if line is None or more[line] < delay / 2:
        return "at", None
    return "with its host at", printable(short_place(line))
