"""Each format's files. A function here returns the warnings."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO, cast

from cushim.analysis.inputs import Inputs
from cushim.recording.events import number, optional_number
from cushim.reports.export.folded import FoldedStacks
from cushim.reports.export.subject import Subject, export_each
from cushim.reports.output import new_file, new_folder

# Writers are imported where they are used, since Arrow takes a while to load.

_CHROME_FILES = r"rank-\d+\.json(\.gz)?"
_MINUTE_NS = 60 * 10**9


def export_perfetto(inputs: Inputs, top: int | None, path: Path) -> list[str]:
    from cushim.reports.export.perfetto import PerfettoWriter

    with _new_trace(path) as out:
        return export_each(inputs, top, PerfettoWriter(out))


def export_parquet(inputs: Inputs, top: int | None, path: Path) -> list[str]:
    from cushim.reports.export.parquet import OWN_FILES, write_parquet

    with new_folder(path, OWN_FILES) as folder:
        return export_each(inputs, top, lambda subject: write_parquet(folder, subject))


def export_folded(inputs: Inputs, top: int | None, path: Path) -> list[str]:
    stacks = FoldedStacks()
    with _new_trace(path) as out:
        warnings = export_each(
            inputs, top, lambda each: stacks.add(each.recording, each.sampled_names), whole=True
        )
        return warnings + stacks.write(out)


def export_chrome(inputs: Inputs, top: int | None, path: Path) -> list[str]:
    from cushim.reports.export.chrome import write_chrome

    headers = [source.parts[0].process for source in inputs.sources]
    base_ns = (min(number(each, "wall_ns") for each in headers) // _MINUTE_NS - 1) * _MINUTE_NS
    if len(headers) == 1 and not path.is_dir():
        with _new_trace(path) as out:
            return export_each(
                inputs, top, lambda subject: write_chrome(out, subject, subject.rank or 0, base_ns)
            )

    # Analysers tell the files apart by rank, so each needs one of its own.
    known = {optional_number(each, "rank") for each in headers}
    unclaimed = set(known)
    spare = (rank for rank in count() if rank not in known)
    notes = []

    def write(subject: Subject) -> None:
        rank = subject.rank
        if rank is None or rank not in unclaimed:
            rank = next(spare)
        unclaimed.discard(rank)
        if subject.rank not in (rank, None):
            notes.append(f"{subject.label} is written as rank {rank}: another process has its rank")
        with _new_trace(folder / f"rank-{rank}.json{'.gz' * (path.suffix == '.gz')}") as out:
            write_chrome(out, subject, rank, base_ns)

    with new_folder(path, _CHROME_FILES) as folder:
        return export_each(inputs, top, write) + notes


@contextmanager
def _new_trace(path: Path) -> Iterator[BinaryIO]:
    with new_file(path) as file:
        if path.suffix == ".gz":
            # Traces repeat themselves so much that higher levels gain little for their time.
            with gzip.GzipFile("", "wb", 2, file, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file
