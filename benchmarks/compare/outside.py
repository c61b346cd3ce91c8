"""What cushim costs a program before its window and after it, with many processes of each kind.

Two bare processes differ by a few percent for as long as they live, which is more than this cost.
So the unit of measurement is a group of processes, and not a round.
"""

import random
import time
from collections.abc import Callable
from itertools import chain
from typing import Any

import groups
from groups import Group
from machine import Machine
from paired import Round

KINDS = ("bare", "idle", "wrapped")
GROUPS = 12
SECONDS = 120  # before the window, and again after it
ROUNDS = {"one_thread": 1, "eight_threads": 1, "small_step": 1, "generation": 3, "graph_replay": 1}


def _play(field: list[Group], works: list[str], seconds: float) -> dict[str, list[list[Round]]]:
    """For each kind of work, each group's rounds."""
    rounds: dict[str, list[list[Round]]] = {work: [[] for _ in field] for work in works}
    order, end = random.Random(0), time.monotonic() + seconds
    while True:
        for work in works:
            for group, played in [*zip(field, rounds[work], strict=True)] * ROUNDS[work]:
                shuffled = order.sample(group, len(group))
                played.append({each.name: each.turn(work) for each in shuffled})
        if time.monotonic() >= end:
            return rounds


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    works = ["one_thread", "eight_threads"] if machine.fake else list(ROUNDS)
    count = max(2, round(GROUPS * min(scale, 1)))
    with groups.started(machine, KINDS, count, works) as field:

        def measure(phase: str) -> None:
            _play(field, works, 0)  # a warm-up, in which CUPTI leaves
            result[phase] = _play(field, works, SECONDS * scale)
            save()

        for contender in chain(*field):
            contender.ask("pin")
        measure("before")
        for contender in chain(*field):
            groups.window(contender, works)
        measure("after")
        result["processes"] = groups.end(field)
