"""The time of every step around the edges of short and long windows."""

from collections.abc import Callable
from typing import Any

import groups
from contenders import Contender
from machine import Machine

SECONDS = (0.1, 1.0, 0.1, 3.0)  # after the first window
FIRST = 0.1
PROCESSES = 3  # each has only one first window
AFTERWARDS = 0.5  # CUPTI leaves a moment after the window


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    work = "one_thread" if machine.fake else "small_step"
    result |= {"series": [], "floor": []}
    with groups.started(machine, ("windows", "floor"), PROCESSES, [work]) as field:
        ours = [contender for contender, _ in field]

        def window(contender: Contender, seconds: float, first: bool) -> None:
            contender.ask("series", work, 0.1)
            times = contender.ask("window", work, seconds, AFTERWARDS)
            result["series"].append({"seconds": seconds, "first": first} | times)
            save()

        for contender, floor in field:
            window(contender, FIRST, first=True)
            floor.ask("series", work, 0.1)
            result["floor"].append(floor.ask("floor_window", machine.cupti, work, FIRST))
        for seconds in SECONDS:
            window(ours[0], seconds * scale, first=False)
        result["kernels"] = sum(contender.end()["kernels"] for contender in ours)
