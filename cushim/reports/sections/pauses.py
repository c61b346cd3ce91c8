"""cushim's own long pauses, in one sentence."""

import textwrap
from collections.abc import Iterator, Sequence

from cushim.analysis.model import Process
from cushim.text import duration

_PURPOSES = {
    "attach": "as window {} began",
    "release": "after window {}",
    "listener": "to tell a plugin or a profiler of window {}",
}


def summary(processes: Sequence[Process], width: int) -> list[str]:
    rows = [row for process in processes for row in process["pauses"]]
    if not rows:
        return []
    longest = max(rows, key=lambda row: row["duration_ns"])
    when = _PURPOSES.get(longest["purpose"], "at window {}").format(longest["window"])
    text = f"cushim held the program for {duration(longest['duration_ns'])} {when}"
    if longest["draining_ns"]:
        text += f"; for {duration(longest['draining_ns'])} of that, the GPU still had queued work"
    if len(rows) > 1:
        text += f". That is the longest of {len(rows):,} long pauses"
    return textwrap.wrap(f"{text}.", width)


def paragraphs(process: Process, width: int, top: int | None) -> Iterator[list[str]]:
    if lines := summary([process], width):
        yield lines
