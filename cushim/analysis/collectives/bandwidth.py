"""Algorithm and bus bandwidth, as doc/PERFORMANCE.md of NVIDIA's nccl-tests defines them."""

import math

from cushim.analysis.collectives.model import Figures
from cushim.analysis.collectives.timings import SAMPLE_NS

# NCCL counts one rank's part of these, and nccl-tests the whole array.
_IN_PARTS = ("all_gather", "reduce_scatter")
# A sampled mean is resolved once chance moves it by less than this share.
_RESOLVED = 0.1


def is_resolved(mean_ns: float, count: int, ranks: int = 1) -> bool:
    """Whether `count` sampled durations fix their mean, or the least of several ranks' means."""
    variance = min(mean_ns * SAMPLE_NS, SAMPLE_NS**2 / 4) / count
    # The least of many means is the luckiest, by about so many standard errors.
    luck = max(math.sqrt(2 * math.log(ranks)), 1)
    return luck * math.sqrt(variance) < _RESOLVED * mean_ns


def set_bandwidths(row: Figures) -> None:
    """They are of the transfer where that is known, and otherwise of the whole time."""
    function, ranks = row["function"], row["ranks"]
    time = row["mean_ns"] if row["transfer_ns"] is None else row["transfer_ns"]
    row["algorithm_bytes_per_second"] = row["bus_bytes_per_second"] = None
    if not time or not row["resolved"] or (function in _IN_PARTS and not ranks):
        return
    algorithm = row["bytes"] * (ranks if ranks and function in _IN_PARTS else 1) * 1e9 / time
    row["algorithm_bytes_per_second"] = algorithm
    if function in ("all_reduce", *_IN_PARTS):
        passes = 2 if function == "all_reduce" else 1
        row["bus_bytes_per_second"] = algorithm * passes * (ranks - 1) / ranks if ranks else None
    elif function != "other":
        row["bus_bytes_per_second"] = algorithm
