"""The table of collectives, which has a row for each that was recorded."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cushim.analysis.collectives.times import FUNCTIONS, times_of
from cushim.recording.collectives import communicators_in_use
from cushim.recording.format import COLLECTIVE_IN_ORDER, Function
from cushim.recording.tables import NO_CALL, NO_WINDOW
from cushim.reports.export.columns import LABEL, TIMED, Columns, Labels, names_of, unless
from cushim.reports.export.subject import Subject

COLUMNS = {
    **dict.fromkeys(("function", "communicator", "communicator_name"), LABEL),
    **dict.fromkeys(("communicator_rank", "ranks", "sequence", "position", "peer"), pa.int64()),
    "bytes": pa.int64(),
    **dict.fromkeys(("datatype", "algorithm", "protocol"), LABEL),
    **TIMED,
    "sampled": pa.bool_(),
    **dict.fromkeys(("launch_ns", "thread", "call", "window"), pa.int64()),
}
_WITH_PEER = (Function.BROADCAST, Function.REDUCE, Function.SEND, Function.RECEIVE)


def collective_columns(subject: Subject) -> Iterator[Columns]:
    recording, own = subject.recording, subject.recording.collectives
    if not len(own):
        return
    times, in_use = times_of(recording), communicators_in_use(recording)
    keys, ranks, sizes, names = zip(*in_use.values(), strict=True)
    which = np.searchsorted(list(in_use), own.communicator)
    # NO_WINDOW is -1, and lands in the spare last element.
    windows = np.array([*(each.number for each in recording.windows), NO_WINDOW])
    yield {
        "function": Labels(FUNCTIONS)(own.function),
        "communicator": Labels([key or None for key in keys])(which),
        "communicator_name": Labels(names)(which),
        "communicator_rank": unless(np.array(ranks)[which], -1),
        "ranks": unless(np.array([size or 0 for size in sizes])[which], 0),
        "sequence": own.sequence,
        "position": pa.array(own.order, mask=own.flags & COLLECTIVE_IN_ORDER == 0),
        "peer": pa.array(own.peer, mask=~np.isin(own.function, _WITH_PEER)),
        "bytes": own.bytes,
        "datatype": names_of(subject, own.datatype, None),
        "algorithm": names_of(subject, own.algorithm, None),
        "protocol": names_of(subject, own.protocol, None),
        "start_ns": pa.array(times.start + subject.to_unix_ns, mask=~times.timed),
        "duration_ns": pa.array(times.duration, mask=~times.timed),
        "sampled": times.sampled,
        "launch_ns": own.time + subject.to_unix_ns,
        "thread": own.thread,
        "call": pa.array(own.call + subject.first_call, mask=own.call == NO_CALL),
        "window": unless(windows[own.window], NO_WINDOW),
    }
