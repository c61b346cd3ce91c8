"""A process's last minute of records, and the figures that they give."""

from dataclasses import dataclass

import numpy as np

from cushim.recording import format as fmt
from cushim.recording.tables import Column

KEPT_SECONDS = 60
# A figure is given only if this share of its period was sampled. The sampled seconds of a loop of
# short kernels are its pauses, and would make it look idle.
_LEAST_SAMPLED = 0.8

_RECORD = np.dtype([*fmt.SECOND_FIGURES, ("rows", fmt.SECOND_ROW, fmt.SECOND_ROWS)])
_FIGURES = [field for field, _ in fmt.SECOND_FIGURES]
_POSITIONS = np.arange(fmt.SECOND_ROWS)


@dataclass(frozen=True)
class Work:
    """Sampled milliseconds by the id of a name, and of all work, which has more than those."""

    by_name: dict[int, int]
    total: float


class Seconds:
    """The totals count from the first record that was added."""

    def __init__(self) -> None:
        self.latest: dict[str, int] = {}  # the newest record's figures, by their fields' names
        self.steps = self.steps_us = self.launches = 0
        self._last_step_us: float | None = None
        self._records: Column = np.empty(0, _RECORD)

    def add(self, payload: bytes) -> None:
        # Joining structured arrays takes many times as long as joining their bytes.
        kept = (self._records.tobytes() + payload)[-KEPT_SECONDS * _RECORD.itemsize :]
        self._records = np.frombuffer(kept, _RECORD)
        for record in np.frombuffer(payload, _RECORD).tolist():
            second = dict(zip(_FIGURES, record, strict=False))
            if not second["duration_us"]:
                continue
            if second["steps"]:
                self._last_step_us = second["steps_us"] / second["steps"]
            elif second["loop"] != self.latest.get("loop"):
                self._last_step_us = None
            self.latest = second
            self.steps += second["steps"]
            self.steps_us += second["steps_us"]
            self.launches += second["launches"]

    @property
    def first_ns(self) -> int:
        """When the oldest kept record ended. There must be one."""
        return int(self._records["end"][0])

    @property
    def moved_ns(self) -> int:
        """When a GPU last finished something, on the process's own clock."""
        return self.latest["end"] - self.latest["still_ms"] * 10**6 if self.latest else 0

    def step_ns(self, period: int) -> float | None:
        """The current loop's mean in the last `period` seconds or, if none ended, its last step."""
        records = self._records[-period:]
        of_loop = records["loop"] == self.latest.get("loop", 0)
        if steps := int(records["steps"][of_loop].sum()):
            return 1000 * int(records["steps_us"][of_loop].sum()) / steps
        return None if self._last_step_us is None else 1000 * self._last_step_us

    def devices(self) -> list[int]:
        """The GPUs that have had work."""
        records = self._records
        is_device = records["devices"][:, None] > _POSITIONS
        return sorted(set(records["rows"]["id"][is_device].tolist()))

    def busy(self, period: int) -> dict[int, float] | None:
        """Each GPU's busy share, or None if kernels were too short to be sampled."""
        records = self._records[-period:]
        if (sampled := _sampled(records, fmt.SECOND_NO_BUSY_SHARE)) is None:
            return None
        whole = int(records["duration_us"][sampled].sum()) / 1000
        times = _sums(records, sampled[:, None] & (records["devices"][:, None] > _POSITIONS))
        return {device: min(time / whole, 1.0) for device, time in times.items() if whole}

    def work(self, period: int) -> Work | None:
        """None if kernels were too short to be sampled."""
        records = self._records[-period:]
        if (sampled := _sampled(records, fmt.SECOND_NO_KERNELS)) is None:
            return None
        times = _sums(records, sampled[:, None] & (records["devices"][:, None] <= _POSITIONS))
        by_name = {name: time for name, time in times.items() if name and time}
        # A row may hold time that was carried over from before the period.
        total = max(int(records["work_us"][sampled].sum()) / 1000, sum(by_name.values()))
        return Work(by_name, total)

    def names(self) -> set[int]:
        """The ids of the names in the rows."""
        records = self._records
        is_name = records["devices"][:, None] <= _POSITIONS
        return set(records["rows"]["id"][is_name].tolist()) - {0}


def _sampled(records: Column, flag: int) -> Column | None:
    sampled: Column = records["flags"] & flag == 0
    durations = records["duration_us"]
    return sampled if durations[sampled].sum() >= _LEAST_SAMPLED * durations.sum() else None


def _sums(records: Column, chosen: Column) -> dict[int, int]:
    """The milliseconds of the chosen rows, by id."""
    rows = records["rows"]
    sums: dict[int, int] = {}
    ids, times = rows["id"][chosen].tolist(), rows["milliseconds"][chosen].tolist()
    for key, time in zip(ids, times, strict=True):
        sums[key] = sums.get(key, 0) + time
    return sums
