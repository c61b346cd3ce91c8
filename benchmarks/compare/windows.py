"""The time of every step around the edges of short and long windows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from contenders import Contender
from machine import Machine

SECONDS = (0.1, 1.0, 0.1, 3.0)  # after the first window
FIRST = 0.1
PROCESSES = 3  # each has only one first window
AFTERWARDS = 0.5  # CUPTI leaves a moment after the window


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    work = "one_thread" if machine.fake else "small_step"
    result |= {"series": [], "floor": []}
    with ExitStack() as stack:
        ours, floors = (
            [stack.enter_context(Contender(machine, name)) for _ in range(PROCESSES)]
            for name in ("windows", "floor")
        )
        with ThreadPoolExecutor(2 * PROCESSES) as pool:
            prepared = list(pool.map(lambda each: each.ask("prepare", [work]), ours + floors))
        if failures := next(filter(None, prepared), None):
            result["failures"] = failures
            return

        def window(contender: Contender, seconds: float, first: bool) -> None:
            contender.ask("series", work, 0.1)
            times = contender.ask("window", work, seconds, AFTERWARDS)
            result["series"].append({"seconds": seconds, "first": first} | times)
            save()

        for contender, floor in zip(ours, floors, strict=True):
            window(contender, FIRST, first=True)
            floor.ask("series", work, 0.1)
            result["floor"].append(floor.ask("floor_window", machine.cupti, work, FIRST))
        for seconds in SECONDS:
            window(ours[0], seconds * scale, first=False)
        result["kernels"] = sum(contender.end()["kernels"] for contender in ours)
