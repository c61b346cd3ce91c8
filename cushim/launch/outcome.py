"""What `wrap` says of a job beside its figures: what is missing from them, and why."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cushim.launch import processes
from cushim.launch.lookout import Escape
from cushim.launch.milestones import (
    has_firm_reason,
    has_nested_job,
    noted_outputs,
    why_no_recording,
)
from cushim.launch.output import Output, fixed_part
from cushim.text import as_text, clip, counted, listed, printable

_LISTED = 4
_COMMAND_WIDTH = 60
_ESCAPE_CURES = {
    True: "LD_LIBRARY_PATH was replaced or cleared on the way there. Have the parent pass it on",
    False: "Calls may have gone round the proxy by a full path to the driver, or by a DT_RPATH. "
    "`cushim doctor -- COMMAND` shows which",
}


@dataclass(frozen=True)
class Outcome:
    job: str
    folder: Path  # the job's own
    output: Output
    escapes: Collection[Escape]
    survivors: Sequence[int]

    def recordings(self) -> tuple[list[Path], int]:
        """The job's files, and how many files of other jobs lie beside them."""
        return self.output.recordings(self.job, noted_outputs(self.folder, self.job))

    def remarks(self, files: Sequence[Path]) -> list[str]:
        """Whole sentences. There is at least one if the job has no `files`."""
        remarks = [*self._on_lost_folders(files), *self._on_escapes(), *self._on_survivors(files)]
        if has_nested_job(self.folder, self.job):
            remarks.append(
                "The command ran cushim again. What ran inside that is measured by its options, "
                "and is not summed up here."
            )
        if not files and not remarks:
            return [why_no_recording(self.folder)]
        if not files and has_firm_reason(self.folder):
            return [f"so far, {why_no_recording(self.folder)}", *remarks]
        return remarks

    def _on_lost_folders(self, files: Sequence[Path]) -> Iterator[str]:
        found = {file.parent.resolve() for file in files}
        lost = [
            printable(as_text(each))
            for each in noted_outputs(self.folder, self.job)
            if not found & {each.resolve(), self.output.follow(each).resolve()}
        ]
        if lost and not self.survivors:
            warned = (self.folder / "warned").exists()
            yield (
                f"The job began to record in {listed(lost, _LISTED)}, but nothing of it is there "
                f"now: it was moved or deleted{', or see the message above' * warned}. "
                "`cushim report` reads a recording wherever it lies."
            )

    def _on_escapes(self) -> Iterator[str]:
        for lost_path, cure in _ESCAPE_CURES.items():
            names = [_named(e.pid, e.command) for e in self.escapes if e.lost_path == lost_path]
            if names:
                yield (
                    f"Not measured: {counted(len(names), 'process')} loaded the CUDA driver "
                    f"without the proxy: {listed(names, _LISTED)}. {cure}."
                )

    def _on_survivors(self, files: Sequence[Path]) -> Iterator[str]:
        if not self.survivors:
            return
        names = [_named(pid, processes.command_of(pid)) for pid in self.survivors]
        where = shlex.quote(printable(as_text(fixed_part(self.output.pattern))))
        are, they = ("is", "it has") if len(names) == 1 else ("are", "they have")
        yield (
            f"The command has ended, but {counted(len(names), 'process')} of the job {are} still "
            f"running: {listed(names, _LISTED)}. What goes through the proxy is still "
            "measured, so "
            f"{'more may be recorded' if files else 'a recording may still come'}. "
            f"Once {they} ended: cushim report {where}"
        )


def _named(pid: int, command: str) -> str:
    program, space, arguments = command.partition(" ")
    short = program.rpartition("/")[2] + space + arguments
    return f"{pid} ({clip(printable(short), _COMMAND_WIDTH)})"
