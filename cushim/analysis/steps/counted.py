"""What the step triggers found out while the program ran."""

import numpy as np

from cushim.recording.events import number
from cushim.recording.tables import Column, Recording


def set_up_windows(recording: Recording, *, only_inner: bool = False) -> list[int]:
    """Positions of the windows whose loop proved to be set-up, or to lie inside the step."""
    spans = [
        (number(each, "first"), number(each, "last"))
        for each in recording.events_of("set_up")
        if number(each, "inner") or not only_inner
    ]
    return [
        at
        for at, window in enumerate(recording.windows)
        if any(first <= window.number <= last for first, last in spans)
    ]


def windows_left_out(recording: Recording) -> list[int]:
    set_up = set_up_windows(recording)
    return set_up if len(set_up) < len(recording.windows) else []


def doubt_of_windows(recording: Recording) -> str | None:
    inner = set_up_windows(recording, only_inner=True)
    if not inner or len(set_up_windows(recording)) < len(recording.windows):
        return None
    return "the loop that was measured proved to lie inside the step"


def loop_numbers(recording: Recording, starts: Column, windows: Column) -> Column:
    """Each window has an event that numbers one step, just before that step's first launch."""
    numbers = np.zeros(len(starts), np.int64)
    slack = np.median(np.diff(starts)) // 2 if len(starts) > 1 else 0
    positions = {window.number: at for at, window in enumerate(recording.windows)}
    for event in recording.events_of("step"):
        at = positions.get(number(event, "window"), -1)
        first, end = np.searchsorted(windows, [at, at + 1])
        earlier = np.searchsorted(starts[first:end], number(event, "time_ns") - slack)
        numbers[first:end] = number(event, "step") - earlier + np.arange(end - first)
    return numbers
