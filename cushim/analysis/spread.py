"""Hands recordings to workers, and gathers what they make of them."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from cushim.analysis.task import Declined, Home, Outcome, Task
from cushim.errors import CushimError
from cushim.progress import Progress
from cushim.recording.find import Source
from cushim.recording.header import read_process
from cushim.recording.packed import GZIP_SUFFIX
from cushim.text import as_text, counted, printable
from cushim.workers.choice import Workers
from cushim.workers.cluster import dask_cluster
from cushim.workers.local import CannotStartError, local_pool

_Result = TypeVar("_Result")

# Reading takes about twice a file's size. A recording that needs more than a worker has is read
# again by the command's own process, once the workers have ended.
_MEMORY_PER_BYTE = 3
_GZIP_RATIO = 8
# Small recordings travel together, since a task costs about as much as one of them.
_BATCH_SOURCES, _BATCH_BYTES = 16, 8 << 20
# With so many batches for each worker, all end at about the same time.
_BATCHES_EACH = 4
_CHECK_SECONDS = 1


def unpacked_bytes(source: Source) -> int:
    """An estimate."""
    return sum(
        _size(part.path) * (_GZIP_RATIO if part.path.suffix == GZIP_SUFFIX else 1)
        for part in source.parts
    )


def _size(path: os.PathLike[str]) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def on_this_machine(
    task: Task[_Result], sources: Sequence[Source], first: int, workers: Workers, progress: Progress
) -> dict[int, Outcome[_Result]]:
    """The outcomes from `first` on, by position. Those that it lacks are left to the caller."""
    sizes = {at: unpacked_bytes(sources[at]) for at in range(first, len(sources))}
    count, bytes_each = workers.on_this_machine(len(sizes), _MEMORY_PER_BYTE * max(sizes.values()))
    if count > 1:
        with suppress(CannotStartError), local_pool(count, bytes_each) as pool:
            futures = [
                (batch, pool.submit(task.nearby, [sources[at] for at in batch]))
                for batch in _batches(sizes, count)
            ]
            return _gather(futures, sources, progress, lambda: f"in {count} processes")
    return {}


def on_cluster(
    task: Task[_Result], sources: Sequence[Source], address: str, progress: Progress
) -> dict[int, Outcome[_Result]]:
    """The outcomes by position. Those that it lacks are left to the caller."""
    home = Home.here(sources)
    sizes = dict(enumerate(map(unpacked_bytes, sources)))
    progress.say(f"connecting to {address}")
    with dask_cluster(address) as cluster:
        futures = []
        for batch in _batches(sizes, max(cluster.threads(), 1)):
            own = [sources[at] for at in batch]
            ends = [_size(each.parts[-1].path) for each in own]
            futures.append((batch, cluster.executor.submit(task.far_from, home, own, ends)))
        return _gather(
            futures, sources, progress, lambda: f"on {counted(cluster.threads(), 'Dask thread')}"
        )


def _batches(sizes: dict[int, int], workers: int) -> Iterator[list[int]]:
    most = min(max(len(sizes) // (workers * _BATCHES_EACH), 1), _BATCH_SOURCES)
    batch: list[int] = []
    held = 0
    for at, size in sizes.items():
        if batch and (len(batch) == most or held + size > _BATCH_BYTES):
            yield batch
            batch, held = [], 0
        batch.append(at)
        held += size
    yield batch


def _gather(
    futures: Sequence[tuple[list[int], Future[list[Outcome[_Result] | Declined]]]],
    sources: Sequence[Source],
    progress: Progress,
    describe: Callable[[], str],
) -> dict[int, Outcome[_Result]]:
    """In order, so that an error is the one that a single process would have met first.

    `describe` says who does the work. It is asked again during a wait, and may end that by raising.
    """
    outcomes = {}
    where = describe()
    for batch, future in futures:
        while not future.done():
            progress.say(f"analysing {len(sources):,} recordings {where}", batch[0], len(sources))
            if not wait([future], _CHECK_SECONDS).done:
                where = describe()
        # The results stay until the command ends, and searching them for garbage takes seconds.
        gc.freeze()
        for at, outcome in zip(batch, future.result(), strict=True):
            if isinstance(outcome, Outcome):
                outcomes[at] = outcome
            elif outcome.unseen and _is_still_here(sources[at]):
                raise CushimError(
                    f"a Dask worker cannot see the recordings ({printable(as_text(outcome.unseen))}"
                    "). Put them on a file system that all workers have at the same path, or "
                    "leave out --scheduler"
                )
    return outcomes


def _is_still_here(source: Source) -> bool:
    last = source.parts[-1]
    return read_process(last.path) == last.process
