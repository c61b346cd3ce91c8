"""Which kernels had the GPUs' time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from cushim.analysis.names.demangle import demangle
from cushim.live.process import Process

_REMEMBERED_NAMES = 4096


@dataclass
class Kernels:
    shares: list[tuple[str, float]] = field(default_factory=list)  # by recorded name, largest first
    unsampled: int = 0  # processes that are left out, as their kernels were too short


def top_kernels(processes: Iterable[Process], period: int, most: int) -> Kernels:
    """Shares are of all the work that was sampled in the last `period` seconds."""
    times: Counter[str] = Counter()
    total, unsampled = 0.0, 0
    for process in processes:
        if (work := process.seconds.work(period)) is None:
            unsampled += 1
            continue
        total += work.total
        for key, time in work.by_name.items():
            if (name := process.name(key)) is not None:
                times[name] += time
    return Kernels([(name, time / total) for name, time in times.most_common(most)], unsampled)


@lru_cache(_REMEMBERED_NAMES)
def readable(name: str) -> str:
    """This passes by the cache of `demangle`, which would grow for as long as a server runs."""
    return demangle.__wrapped__(name) or "<unnamed>"
