"""One process's `collectives` and `nccl`, before it is matched with other ranks."""

from typing import NamedTuple

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.collectives.missing import lacks_some, missing_notes
from cushim.analysis.collectives.model import CollectiveRow, CommunicatorRow, Nccl
from cushim.analysis.collectives.pace import pace_of
from cushim.analysis.collectives.pauses import pauses_among
from cushim.analysis.collectives.rows import rows_of_shapes, shapes_of, summed
from cushim.analysis.collectives.series import arrange
from cushim.analysis.collectives.times import launches_of, parts_of, times_of
from cushim.analysis.collectives.timings import Timings
from cushim.recording.collectives import communicators_in_use, communicators_of
from cushim.recording.tables import NO_NAME, Recording

_LINES = 4
# One second that ends at a line may be chance.
_ENOUGH_SECONDS_AT_A_LINE = 2


class _Found(NamedTuple):
    rows: list[CollectiveRow]
    timings: Timings
    launched: int


def collective_rows(basis: Basis) -> list[CollectiveRow]:
    found = basis.result(_found)
    return found.rows if found else []


def nccl_figures(basis: Basis) -> Nccl | None:
    """None for a process that shows no sign of NCCL."""
    recording, found = basis.recording, basis.result(_found)
    communicators, notes = communicators_of(recording), missing_notes(recording)
    if not found and not communicators and not notes:
        return None
    recorded = len(recording.collectives)
    nccl = Nccl(
        communicators=[
            CommunicatorRow(communicator=key, name=name, rank=rank, ranks=size, recorded_ranks=1)
            for key, rank, size, name in communicators.values()
        ],
        recorded=recorded,
        launched=max(found.launched, recorded) if found and recording.watched else None,
        notes=notes,
    )
    if found:
        nccl["timings"] = found.timings
    return nccl


def _found(basis: Basis) -> _Found | None:
    recording, own = basis.recording, basis.recording.collectives
    if not len(own):
        return None
    communicators, times = communicators_in_use(recording), times_of(recording)
    launch = launches_of(recording)
    shared = np.bincount(launch)[launch] > 1
    part = parts_of(recording, launch)
    firsts, shape = shapes_of(recording, times)
    row = rows_of_shapes(recording, times, firsts)
    arranged = arrange(own, communicators, times.timed, recording.watched)
    pace, clock = pace_of(basis, times, arranged.stands_for)
    rows = arranged.rows
    paused = pauses_among(times, row[shape], pace.step_ns if pace else None)
    ends = times.start + times.duration
    timings = Timings(
        series=arranged.series,
        pace=pace,
        whole=not lacks_some(recording),
        lines=_lines(recording),
        booted_ns=recording.to_unix_ns,
        function=own.function[firsts],
        bytes=own.bytes[firsts],
        sampled=times.sampled[firsts],
        row=row,
        shape=shape[rows].astype(np.min_scalar_type(len(firsts))),
        order=own.order[rows],
        sequence=own.sequence[rows],
        duration=np.where(times.timed, times.duration, np.nan)[rows].astype(np.float32),
        part=part[rows].astype(np.float32) if shared.any() else None,
        since_launch=(ends - own.time)[rows].astype(np.float32),
        end_us=(ends[rows] // 1000).astype(np.int32),
        clock=clock[rows],
        pauses=np.flatnonzero(paused[rows]),
    )
    figures = summed(recording, communicators, times, row[shape], part, shared, paused)
    return _Found(figures, timings, arranged.launched)


def _lines(recording: Recording) -> dict[str, float]:
    lines = recording.seconds.line[recording.seconds.launches > 0]
    counts = np.bincount(lines, minlength=NO_NAME + 1)
    counts[NO_NAME] = 0
    return {
        recording.names[name]: int(counts[name]) / len(lines)
        for name in np.argsort(-counts, kind="stable")[:_LINES].tolist()
        if counts[name] >= _ENOUGH_SECONDS_AT_A_LINE
    }
