"""Folded stacks, the text that flame-graph tools read."""

from collections import Counter
from typing import BinaryIO

from cushim.analysis.lines.stacks import gpu_time_by_stack
from cushim.errors import CushimError
from cushim.recording.events import number, optional_number
from cushim.recording.tables import Recording
from cushim.text import printable


class FoldedStacks:
    """Takes recordings one at a time, and keeps only their sums."""

    def __init__(self) -> None:
        self._processes: list[tuple[str, Counter[tuple[str, ...]]]] = []
        self._had_stacks = False

    def add(self, recording: Recording) -> None:
        self._had_stacks |= bool(recording.calls.stack.any())
        if times := gpu_time_by_stack(recording):
            self._processes.append((_process_label(recording), times))

    def write(self, out: BinaryIO) -> None:
        """A line for each stack: `frame;frame;kernel nanoseconds`.

        Of several processes, each is the root of its own stacks.
        """
        if not self._had_stacks or not self._processes:
            missing = "GPU times" if self._had_stacks else "Python stacks"
            raise CushimError(
                f"folded stacks are GPU time by Python stack, and no {missing} were recorded. "
                "Record a Python program with `cushim wrap --measure gpu,python`."
            )
        for label, times in self._processes:
            for stack, total in sorted(times.items()):
                frames = (label, *stack) if len(self._processes) > 1 else stack
                text = ";".join(printable(frame).replace(";", ",") for frame in frames)
                out.write(f"{text} {total}\n".encode())


def _process_label(recording: Recording) -> str:
    rank = optional_number(recording.process, "rank")
    return f"pid {number(recording.process, 'pid')}" if rank is None else f"rank {rank}"
