"""Hardware-counter samples, as docs/counters.md lays them out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cushim.constants import constants_of
from cushim.recording.chunks import Chunk
from cushim.recording.events import NUMBER_LIMIT, Event, number
from cushim.recording.format import ALIGNMENT, ChunkType
from cushim.recording.scan import Scan, batches, load
from cushim.recording.tables import Column, Recording

MAX_METRICS = constants_of("config/metrics.h")["MAX_METRICS"]


@dataclass(frozen=True)
class Counters:
    """One GPU's samples, in order of time and never overlapping. They see the whole device."""

    device: int  # as in `Kernels.device`
    uuid: str
    chip: str
    rate: int  # what was asked for, in Hz
    metrics: list[str]
    lost: int
    start: Column  # int64 nanoseconds, on the recording's clock
    duration: Column  # int64 nanoseconds
    values: Column  # float32, a row for each sample and a column for each metric; may be NaN

    def __len__(self) -> int:
        return len(self.start)


def sample_type(metrics: int) -> np.dtype[np.void]:
    """The layout of one sample that has values of so many metrics."""
    fields = np.dtype([("start", "<u8"), ("duration", "<u4"), ("values", "<f4", (metrics,))])
    return np.dtype([*fields.descr, ("padding", f"V{-fields.itemsize % ALIGNMENT}")])


def _sample_chunks(found: Scan) -> dict[tuple[int, int], list[Chunk]]:
    whole: dict[tuple[int, int], list[Chunk]] = defaultdict(list)
    sizes = {}
    for chunk in found.chunks[ChunkType.SAMPLES]:
        if 0 < chunk.series <= MAX_METRICS:
            if chunk.series not in sizes:
                sizes[chunk.series] = sample_type(chunk.series).itemsize
            size = chunk.size - chunk.size % sizes[chunk.series]
            whole[chunk.thread, chunk.series].append(chunk._replace(size=size))
    return whole


def load_samples(found: Scan) -> dict[tuple[int, int], Column]:
    """The records by device and number of metrics, for `Recording.samples`."""
    return {
        key: load(ChunkType.SAMPLES, own).view(sample_type(key[1]))
        for key, own in _sample_chunks(found).items()
    }


def sample_batches(found: Scan) -> Iterator[dict[tuple[int, int], Column]]:
    """Yields what `load_samples` gives in batches, without samples that overlap earlier ones."""
    for key, own in _sample_chunks(found).items():
        reached = 0
        for batch in batches(own):
            records = batch.records.view(sample_type(key[1]))
            start = np.minimum(records["start"], np.uint64(NUMBER_LIMIT)).view(np.int64)
            before = np.maximum.accumulate(np.append(reached, start + records["duration"]))
            reached = int(before[-1])
            yield {key: records[start >= before[:-1]]}


def sampled_devices(recording: Recording) -> set[int]:
    """The GPUs that `counters_of` describes."""
    return {number(event, "device") for event in recording.events_of("counters")}


def counters_of(recording: Recording) -> list[Counters]:
    """The samples of each GPU whose sampler became ready, even if none came."""
    described = {number(event, "device"): event for event in recording.events_of("counters")}
    return [_counters(recording, device, described[device]) for device in sorted(described)]


def _counters(recording: Recording, device: int, event: Event) -> Counters:
    metrics = event.get("metrics", "").split(",")
    records = recording.samples.get((device, len(metrics)), np.empty(0, sample_type(len(metrics))))
    start = np.minimum(records["start"], np.uint64(NUMBER_LIMIT)).view(np.int64)
    duration = records["duration"].astype(np.int64)
    # A cut chunk has no checksum, so its times may be anything.
    kept = duration > 0
    kept[1:] &= start[1:] >= np.maximum.accumulate(start + duration)[:-1]
    if recording.dropped_windows:
        kept &= start + duration > recording.windows[0].open_ns if recording.windows else False
    return Counters(
        device=device,
        uuid=event.get("uuid", ""),
        chip=event.get("chip", ""),
        rate=number(event, "rate"),
        metrics=metrics,
        lost=sum(
            number(each, "count")
            for each in recording.events_of("dropped")
            if each.get("what") == "samples" and number(each, "device") == device
        ),
        start=start[kept],
        duration=duration[kept],
        values=records["values"][kept],
    )
