"""Folded stacks, the text that flame-graph tools read."""

from collections import Counter
from typing import BinaryIO

from cushim.analysis.lines.stacks import gpu_time_by_stack
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.watch.loops import main_loop
from cushim.analysis.watch.rows import kernel_sums
from cushim.analysis.watch.span import headline_of
from cushim.errors import CushimError
from cushim.recording.events import number, optional_number
from cushim.recording.tables import Column, Recording
from cushim.text import printable


class FoldedStacks:
    """Takes recordings one at a time, and keeps only their sums."""

    def __init__(self) -> None:
        self._processes: list[tuple[str, Counter[tuple[str, ...]]]] = []
        self._sampled: list[tuple[str, Counter[tuple[str, ...]]]] = []
        self._had_stacks = self._was_watched = False

    def add(self, recording: Recording, sampled_names: Column | None = None) -> None:
        """`sampled_names` says for each name whether its sampled time is wanted."""
        self._was_watched |= recording.watched
        if sampled_names is not None and (times := _sampled_times(recording, sampled_names)):
            self._sampled.append((_process_label(recording), times))
        self._had_stacks |= bool(recording.calls.stack.any())
        if times := gpu_time_by_stack(recording):
            self._processes.append((_process_label(recording), times))

    def write(self, out: BinaryIO) -> list[str]:
        """A line for each stack: `frame;frame;kernel nanoseconds`.

        Of several processes, each is the root of its own stacks. Returns the warnings.
        """
        has_stacks = self._had_stacks and bool(self._processes)
        processes = self._processes if has_stacks else self._sampled
        if not processes:
            missing = "GPU times" if self._had_stacks else "Python stacks"
            unsampled = "Watching sampled no kernel either; they may be too short. "
            raise CushimError(
                f"folded stacks are GPU time by Python stack, and no {missing} were recorded. "
                f"{unsampled * self._was_watched}"
                "Record a Python program with `cushim wrap --measure gpu,python`."
            )
        for label, times in processes:
            for stack, total in sorted(times.items()):
                frames = (label, *stack) if len(processes) > 1 else stack
                text = ";".join(printable(frame).replace(";", ",") for frame in frames)
                out.write(f"{text} {total}\n".encode())
        return (
            []
            if has_stacks
            else ["no Python stacks were recorded, so these are the sampled kernels"]
        )


def _sampled_times(recording: Recording, wanted: Column) -> Counter[tuple[str, ...]]:
    """Those of the report's table."""
    headline = headline_of(recording, main_loop(recording.seconds))
    sums = kernel_sums(recording, headline.for_kernels)
    times: Counter[tuple[str, ...]] = Counter()
    if sums:
        for name in sums.largest_first():
            if wanted[name]:
                times["[sampled]", kernel_name(recording.names[name])] += int(sums.ns[name])
    return +times


def _process_label(recording: Recording) -> str:
    rank = optional_number(recording.process, "rank")
    return f"pid {number(recording.process, 'pid')}" if rank is None else f"rank {rank}"
