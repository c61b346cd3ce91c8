"""Uses a second core for large recordings. NumPy and zlib release the GIL while they work."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_First = TypeVar("_First")
_Second = TypeVar("_Second")


def _begin(pool: ThreadPoolExecutor, work: Callable[[], _First]) -> Callable[[], _First]:
    """What gives the result. If no thread can be started, that does the work itself."""
    try:
        return pool.submit(work).result
    except RuntimeError:
        pool.shutdown(cancel_futures=True)
        return work


def both(first: Callable[[], _First], second: Callable[[], _Second]) -> tuple[_First, _Second]:
    with ThreadPoolExecutor(1) as pool:
        other = _begin(pool, second)
        return first(), other()


def ahead(items: Iterable[_First]) -> Iterator[_First]:
    """Makes each item while the caller is busy with the one before."""
    remaining = iter(items)

    def make() -> list[_First]:
        return list(islice(remaining, 1))

    with ThreadPoolExecutor(1) as pool:
        # The caller has nothing to do until the first item, and for no items no thread starts.
        coming: Callable[[], list[_First]] = make
        while made := coming():
            coming = _begin(pool, make)
            yield made[0]
