"""Events, and the windows that they describe."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cushim.recording.format import decode_text
from cushim.recording.secrets import mask_secrets

Event = dict[str, str]

# Two numbers below this bound can be added without leaving a signed 64-bit integer.
NUMBER_LIMIT = (1 << 62) - 1


def parse_event(payload: bytes) -> Event:
    if b"command" not in payload:
        # Most events take this way, which decodes once and not for each word.
        texts = decode_text(payload).split("\0")
        return {key: value for key, value in zip(texts[::2], texts[1::2], strict=False) if key}
    words = payload.split(b"\0")
    pairs = dict(zip(words[::2], words[1::2], strict=False))
    # Earlier releases recorded it as it was.
    if b"command" in pairs:
        pairs[b"command"] = mask_secrets(pairs[b"command"])
    return {decode_text(key): decode_text(value) for key, value in pairs.items() if key}


def optional_number(event: Event, key: str) -> int | None:
    try:
        value = int(event[key])
    except (KeyError, ValueError):
        return None
    return value if 0 <= value <= NUMBER_LIMIT else None


def number(event: Event, key: str) -> int:
    return optional_number(event, key) or 0


@dataclass
class Window:
    """`stop`, `close_ns` and `launches` are None in a window that never closed."""

    number: int
    start: str
    open_ns: int
    wall_ns: int
    first_launch: int
    stop: str | None = None
    close_ns: int | None = None
    launches: int | None = None
    settled: bool = False
    attaches: list[tuple[int, int]] = field(default_factory=list)
    # In these spans the program ran on, while CUPTI waited for the GPU to be idle.
    untraced: list[tuple[int, int]] = field(default_factory=list)


def windows_of(events: Iterable[Event], first_whole_window: int) -> list[Window]:
    """The windows from `first_whole_window` on, in order."""
    windows: dict[int, Window] = {}
    closes: dict[int, Event] = {}
    attaches: list[Event] = []
    settled = 0
    for event in events:
        window = number(event, "window")
        if window < max(first_whole_window, 1):
            continue
        match event.get("event"):
            case "open":
                windows[window] = Window(
                    number=window,
                    start=event.get("trigger", ""),
                    open_ns=number(event, "time_ns"),
                    wall_ns=number(event, "wall_ns"),
                    first_launch=number(event, "first_launch"),
                )
            case "close":
                closes[window] = event
            case "attach":
                attaches.append(event)
            case "settled":
                settled = max(settled, window)
    for each in windows.values():
        each.settled = each.number <= settled
        if close := closes.get(each.number):
            each.stop = close.get("trigger", "")
            each.close_ns = max(number(close, "time_ns"), each.open_ns)
            each.launches = optional_number(close, "launches")
    for attach in attaches:
        if owner := windows.get(number(attach, "window")):
            start = number(attach, "start_ns")
            owner.attaches.append((start, max(start, number(attach, "end_ns"))))
            if "wanted_ns" in attach and owner.open_ns < start:
                owner.untraced.append((owner.open_ns, start))
    return [windows[key] for key in sorted(windows)]
