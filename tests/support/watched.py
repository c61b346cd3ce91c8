"""Writes the records of watching, as docs/format.md describes them."""

import struct

from support.synthetic import Writer

SECONDS = 12
NO_BUSY_SHARE, NO_KERNELS, IN_WINDOW = 1, 2, 4
ROWS = 16
SECOND = 10**9


class Watched(Writer):
    """A watched process. `time` is the end of its latest second."""

    def __init__(self, **process):
        super().__init__(**{"start": "manual", "watch": 1, "hang_after_ns": 60 * SECOND} | process)
        self.time, self.step, self.incidents = process.get("time_ns", 500), 0, 0
        self._to_wall = process.get("wall_ns", 1_700_000_000 * SECOND) - self.time

    def second(self, kernels=None, steps=10, busy=None, stands_at=None, line=None, **fields):
        """`kernels` has milliseconds by name, and `busy` by GPU. A sample is 2 ms."""
        kernels = kernels or {}
        busy = {0: min(sum(kernels.values()), 1000)} if busy is None else busy
        duration = fields.get("duration_us", 10**6)
        self.time += duration * 1000
        self.step += steps
        figures = {
            "duration_us": duration,
            "launches": 100 * steps,
            "step": self.step + 1 if self.step else 0,
            "steps": steps,
            "steps_us": duration if steps else 0,
            "longest_step_us": duration // steps if steps else 0,
            "work_us": 1000 * sum(kernels.values()),
            "still_ms": 0,
            "stands_at": self.name(stands_at),
            "line": self.name(line),
            "queued": 0,
            "samples": duration // 2000,
            "loop": 1 if self.step else 0,
            "flags": 0,
            "devices": len(busy),
        } | fields
        rows = [*busy.items(), *((self.name(name), time) for name, time in kernels.items())]
        packed = b"".join(struct.pack("<IHH", key, time // 2, time) for key, time in rows)
        head = struct.pack("<Q10I3H2B", self.time, *figures.values())
        self.chunk(SECONDS, head + packed + bytes(8 * (ROWS - len(rows))))

    def incident(self, kind, title, text, **keys):
        """Returns its number, which the events that follow it need."""
        self.incidents += 1
        when = {"time_ns": self.time, "wall_ns": self.time + self._to_wall}
        keys = {**when, "certain": 0, "complete": 1, **keys}
        self.event("incident", incident=self.incidents, kind=kind, title=title, text=text, **keys)
        return self.incidents
