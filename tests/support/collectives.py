"""Writes the records of NCCL's collectives, as docs/format.md describes them."""

import numpy as np

from support.watched import Watched

COLLECTIVES = 13
BROADCAST, REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_REDUCE, _, SEND, RECEIVE = range(8)
IN_ORDER = 1
RECORD = np.dtype(
    [(name, "<u8") for name in ("time", "began", "ended", "bytes")]
    + [("sequence", "<u4"), ("order", "<u4"), ("peer", "<i4"), ("thread", "<u4")]
    + [(name, "<u4") for name in ("datatype", "algorithm", "protocol")]
    + [("communicator", "<u2"), ("function", "u1"), ("flags", "u1")]
)


def write_collectives(writer, **columns):
    """Each keyword is a field, with one value for all or one for each."""
    defaults = {"function": ALL_REDUCE, "flags": IN_ORDER, "communicator": 1, "thread": 1}
    names = {"datatype": "ncclFloat32", "algorithm": "RING", "protocol": "LL"}
    columns = defaults | {key: writer.name(name) for key, name in names.items()} | columns
    rows = np.zeros(np.size(columns["time"]), RECORD)
    for name, values in columns.items():
        rows[name] = values
    writer.chunk(COLLECTIVES, rows.tobytes())


class Rank(Watched):
    """A watched process that uses NCCL."""

    communicators = lulls = 0

    def communicator(self, key, rank, size):
        """Returns its number. `key` is the same on all of its ranks."""
        self.communicators += 1
        facts = {"hash": f"{key:016x}", "rank": rank, "plugin": 5 if size else 3}
        facts |= {"size": size} if size else {}
        self.event("communicator", communicator=self.communicators, **facts)
        return self.communicators

    def lull(self, lasted_ns, busy):
        """Returns its number, which the events that follow it need."""
        self.lulls += 1
        when = {"time_ns": self.time, "wall_ns": self.time + self._to_wall}
        self.event("lull", lull=self.lulls, since_ns=self.time - lasted_ns, busy=int(busy), **when)
        return self.lulls
