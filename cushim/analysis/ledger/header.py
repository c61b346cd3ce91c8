"""The keys of a process that come before those of the analyses."""

from collections.abc import Iterable

from cushim.analysis.ledger.ledger import Ledger
from cushim.analysis.ledger.model import Dropped, Header, ProxyWarning
from cushim.recording.collectives import nccl_rank
from cushim.recording.events import number, optional_number
from cushim.recording.tables import Recording
from cushim.text import as_text


def proxy_warnings(recording: Recording) -> list[ProxyWarning]:
    """The warnings that the proxy printed, with each text once."""
    codes = {each.get("text", ""): each.get("code", "") for each in recording.events_of("warning")}
    return [ProxyWarning(code=code, text=text) for text, code in codes.items()]


def header_of(ledger: Ledger, warnings: Iterable[str]) -> Header:
    """The given warnings follow those that the proxy printed."""
    recording, launches = ledger.empty, ledger.launches
    process, printed = recording.process, proxy_warnings(recording)
    return Header(
        pid=number(process, "pid"),
        rank=optional_number(process, "rank"),
        nccl_rank=nccl_rank(recording),
        host=process.get("host", ""),
        job=process.get("job", ""),
        command=process.get("command", ""),
        measure=(process.get("measure") or "gpu").split(","),
        files=[as_text(path) for path in recording.paths],
        complete=recording.complete,
        exited=bool(recording.events_of("exit")),
        running=ledger.running,
        warnings=[*(each["text"] for each in printed), *map(as_text, warnings)],
        proxy_warnings=printed,
        launches=sum(window["launches"] for window in ledger.windows),
        captured_launches=launches.captured,
        failed_launches=launches.failed,
        untimed_launches=launches.untimed,
        dropped=Dropped(
            calls=recording.dropped("calls"),
            gpu=recording.dropped("gpu"),
            ranges=recording.dropped("ranges"),
        ),
        dropped_windows=recording.dropped_windows,
        unfinished=launches.unfinished_rows(),
        unfinished_copies=ledger.contents.unfinished_copies,
    )
