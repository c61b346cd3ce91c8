"""What a metric's values mean, and what they say limited the GPU."""

from typing import Literal, get_args

import numpy as np

from cushim.analysis.counters.model import Metric, Shares
from cushim.recording.counters import Counters
from cushim.recording.tables import Column

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_PER_SECOND = ".sum.per_second"
_LABELS = {
    "sm__cycles_active" + _OF_PEAK: "SM",
    "sm__pipe_tensor_cycles_active_realtime" + _OF_PEAK: "Tensor",
    "sm__pipe_shared_cycles_active_realtime" + _OF_PEAK: "Tensor",  # Turing's; includes FP16
    "dram__read_throughput" + _OF_PEAK: "DRAM read",
    "dram__write_throughput" + _OF_PEAK: "DRAM write",
    "dramc__read_throughput" + _OF_PEAK: "DRAM read",
    "dramc__write_throughput" + _OF_PEAK: "DRAM write",
    "dram__bytes" + _PER_SECOND: "DRAM",
    "nvlrx__bytes" + _PER_SECOND: "NVLink in",
    "nvltx__bytes" + _PER_SECOND: "NVLink out",
    "sm__warps_active_realtime" + _OF_PEAK: "Occupancy",
    "pcie__read_bytes" + _PER_SECOND: "PCIe read",
    "pcie__write_bytes" + _PER_SECOND: "PCIe write",
}
_FOR_SHARES = ("SM", "Tensor", "DRAM read", "DRAM write")
_LIMITING = 0.5
_Share = Literal["compute", "memory", "idle", "other"]


def _is_count(name: str) -> bool:
    """Whether a sample holds how much happened in it, which grows with its length."""
    return name.endswith((".sum", ".avg", ".min", ".max"))


def describe(name: str) -> Metric:
    if ".pct" in name:
        unit = "%"
    elif _is_count(name) or name.endswith(".per_second"):
        unit = "B/s" if "bytes" in name else "/s"
    else:
        unit = ""
    return Metric(name=name, label=_LABELS.get(name, name), unit=unit)


def levels(counters: Counters) -> Column:
    """The values in the units of `describe`: counts become counts a second."""
    values = counters.values.copy()
    counts = [_is_count(name) for name in counters.metrics]
    with np.errstate(all="ignore"):
        values[:, counts] *= (1e9 / counters.duration)[:, np.newaxis]
    return values


def time_shares(counters: Counters) -> Column | None:
    """Splits each sample's time as `Shares` does. None without the default metrics."""
    labels = [_LABELS.get(name) for name in counters.metrics]
    if not set(_FOR_SHARES) <= set(labels):
        return None
    columns = counters.values[:, [labels.index(label) for label in _FOR_SHARES]]
    with np.errstate(all="ignore"):
        sm, tensor, read, written = np.clip(columns.T / 100, 0, 1)
        dram = np.minimum(read + written, 1)
        # A copy engine moves memory with no SM at work.
        active = np.maximum(sm, dram)
        limited = np.maximum(tensor, dram) >= _LIMITING * active
        by_compute, by_memory = limited & (tensor > dram), limited & (tensor <= dram)
        shares = [active * by_compute, active * by_memory, 1 - active, active * ~limited]
    return np.stack(shares, axis=1)


def bound_by(shares: Shares) -> str:
    """The name of the share that is more than half of the time, or "mixed"."""
    names: tuple[_Share, ...] = get_args(_Share)
    return next((name for name in names if shares[name] > 0.5), "mixed")
