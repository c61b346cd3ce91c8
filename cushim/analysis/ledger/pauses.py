"""The times at which cushim held the program for longer than a window should."""

from cushim.analysis.base.basis import Basis
from cushim.analysis.ledger.model import PauseRow
from cushim.recording.events import number

LONG_PAUSE_NS = 100_000_000


def pause_rows(basis: Basis) -> list[PauseRow]:
    # Recordings that have no `pause` events still say how long each attach took.
    events = basis.recording.events_of("pause") or basis.recording.events_of("attach")
    rows = (
        PauseRow(
            window=number(event, "window"),
            purpose=event.get("for", "attach"),
            start_ns=number(event, "start_ns"),
            duration_ns=number(event, "end_ns") - number(event, "start_ns"),
            draining_ns=number(event, "draining_ns"),
        )
        for event in events
    )
    return [row for row in rows if row["duration_ns"] > LONG_PAUSE_NS]
