"""The findings of one process: the causes that cost enough, in plain words."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.findings.model import Finding, TimeSplit
from cushim.analysis.findings.place import place_of
from cushim.analysis.findings.split import Cause, Split, split_time
from cushim.analysis.lines.figures import python_figures
from cushim.text import duration, rate, size

# A cause is worth a finding from this share of the time. Some are part of any healthy run.
MIN_SHARE = 0.05
_MIN_SHARES = {"launches": 0.1, "kernel_gaps": 0.15}
# The calls of these causes are those that end a pause.
PAUSES = ("input", "pauses")
_MIN_NS = 1_000_000


@dataclass(frozen=True)
class _Figures:
    """A cause's figures as text, for one step or else for the windows."""

    cause: Cause
    split: Split

    def each(self, total: float) -> float:
        return total / max(self.split.spans.steps, 1)

    def times(self, count: int) -> str:
        each = self.each(count)
        return f"{each:,.0f}" if each >= 10 or each.is_integer() else f"{each:.2g}"

    def some(self, noun: str, plural: str) -> str:
        count = self.times(self.cause.count)
        return f"{count} {noun if count == '1' else plural}"

    @property
    def when(self) -> str:
        return "per step" if self.split.spans.steps else "in all"

    @property
    def lost(self) -> str:
        return duration(self.each(self.cause.ns))

    @property
    def own(self) -> str:
        return duration(self.each(self.cause.own_ns))

    @property
    def kernels(self) -> str:
        count = self.times(self.split.kernels)
        median = duration(self.split.median_kernel_ns)
        return f"{count} kernels {self.when}, half of them under {median}"


@dataclass(frozen=True)
class _Kind:
    title: str
    text: Callable[[_Figures], str]
    advice: str
    min_count: int = 3  # what happens once or twice is set-up, and no habit of the program


_KINDS = {
    "input": _Kind(
        "Input is late",
        lambda f: (
            f"The GPU idles {f.lost} {f.when} while the host makes no CUDA call, "
            "just before an upload or the start of a step."
        ),
        "Load data in more worker processes, prefetch it, or do less to each sample.",
    ),
    "pauses": _Kind(
        "Host work holds the GPU up",
        lambda f: (
            f"The GPU idles {f.lost} {f.when}, in pauses of a "
            "millisecond or more during which the host launches nothing."
        ),
        "Move that work out of the loop or to another process.",
    ),
    "launches": _Kind(
        "Launches come too slowly",
        lambda f: (
            f"The GPU idles {f.lost} {f.when} because it runs kernels faster than the host "
            f"launches them: {f.kernels}."
        ),
        "Use a larger batch, fuse kernels (torch.compile), or replay them as a CUDA graph.",
        min_count=20,
    ),
    "kernel_gaps": _Kind(
        "Kernels are too short",
        lambda f: (
            f"The GPU spends {f.lost} {f.when} between one queued kernel and the next: {f.kernels}."
        ),
        "Use a larger batch, or fuse kernels (torch.compile).",
        min_count=20,
    ),
    "waits": _Kind(
        "Blocking waits drain the GPU",
        lambda f: (
            f"The host blocks for {f.own} {f.when}, in {f.some('wait', 'waits')} for the "
            f"GPU. It cannot launch ahead meanwhile, and so the GPU idles {f.lost}."
        ),
        "Read results less often (in PyTorch: .item(), .cpu(), print, if on a tensor), and upload "
        "without waiting (non_blocking=True).",
    ),
    "pageable_copies": _Kind(
        "Copies use pageable memory",
        lambda f: (
            f"{f.some('copy', 'copies')} {f.when}, {size(f.each(f.cause.bytes))} at "
            f"{rate(f.cause.bytes * 1e9 / max(f.cause.own_ns, 1))}: no kernel runs for {f.lost} "
            "while the driver stages that memory."
        ),
        "Pin the host memory (pin_memory=True), and copy on a stream of its own while kernels run.",
        min_count=1,
    ),
    "small_copies": _Kind(
        "Many copies are small",
        lambda f: (
            f"{f.some('upload', 'uploads')} {f.when}, of {size(f.cause.bytes / f.cause.count)}"
            f" on average: no kernel runs for {f.lost} while they are made one by one."
        ),
        "Join them into one copy, or make the values on the GPU.",
    ),
    "copies": _Kind(
        "Copies are not overlapped",
        lambda f: (
            f"{f.some('copy', 'copies')} {f.when} between host and GPU, "
            f"{size(f.each(f.cause.bytes))} in all: no kernel runs for {f.lost} of their {f.own}."
        ),
        "Copy on a stream of its own while kernels run, or copy less.",
    ),
    "allocation": _Kind(
        "The loop allocates memory",
        lambda f: (
            f"The driver allocates or frees memory in {f.some('call', 'calls')} {f.when}. "
            f"They take {f.own}, and the GPU idles {f.lost} for them."
        ),
        "Keep buffers from step to step, and do not empty the allocator's cache in the loop.",
        min_count=6,
    ),
    "communication": _Kind(
        "Communication is not overlapped",
        lambda f: (
            f"Communication kernels run for {f.own} {f.when}, and for {f.lost} of that the "
            "GPU computes nothing."
        ),
        "Overlap it with computation, send less, or communicate less often.",
    ),
}


def time_split(basis: Basis) -> TimeSplit | None:
    split = basis.result(split_time)
    if split is None:
        return None
    steps = max(split.spans.steps, 1)
    return TimeSplit(
        steps=split.spans.steps,
        time_ns=split.spans.time.length / steps,
        working={name: cause.ns / steps for name, cause in split.working.items()},
        idle={name: cause.ns / steps for name, cause in split.idle.items()},
    )


def findings_of(basis: Basis) -> list[Finding]:
    """The largest saving comes first."""
    split = basis.result(split_time)
    if split is None:
        return []
    findings = []
    for name, kind in _KINDS.items():
        parts = [each[name] for each in (split.working, split.idle) if name in each]
        cause = replace(parts[0], ns=sum(part.ns for part in parts))
        share = cause.ns / split.spans.time.length
        if (
            share >= _MIN_SHARES.get(name, MIN_SHARE)
            and cause.ns >= _MIN_NS
            and cause.count >= kind.min_count
            and (name != "allocation" or split.spans.steps)
        ):
            figures = _Figures(cause, split)
            findings.append(
                Finding(
                    kind=name,
                    title=kind.title,
                    text=kind.text(figures),
                    advice=kind.advice,
                    saving_ns=figures.each(cause.ns),
                    saving_share=share,
                    per_step=bool(split.spans.steps),
                    line=_line(basis, name, cause),
                )
            )
    return sorted(findings, key=lambda finding: -finding["saving_share"])


def _line(basis: Basis, name: str, cause: Cause) -> str | None:
    recording, python = basis.recording, basis.result(python_figures)
    if python is None or cause.calls is None:
        return None
    durations = recording.calls.duration[cause.calls]
    return place_of(
        recording, python, cause.calls, np.ones_like(durations) if name in PAUSES else durations
    )
