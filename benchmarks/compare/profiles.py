"""Whose code a launching thread is in. This shows costs that are too small to time."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import groups
from contenders import Contender
from machine import Machine

KINDS = ("bare", "idle", "armed", "between", "after", "recording", "floor")
OWNERS = ("cushim", "CUPTI", "driver", "libc", "other")
GROUPS = 3
SECONDS = {"one_thread": 1, "eight_threads": 2, "small_step": 4, "generation": 2}


def owner(file: str, driver: Path) -> str:
    """The proxy has the driver's name."""
    name = Path(file).name
    if name.startswith("libcuda.so"):
        return "driver" if Path(file).resolve() == driver.resolve() else "cushim"
    known = {"libcushim.so": "cushim", "libcupti.so": "CUPTI", "libc.so": "libc"}
    return next((whose for start, whose in known.items() if name.startswith(start)), "other")


def _begin(contender: Contender, works: list[str]) -> None:
    if contender.name == "between":
        groups.window(contender, works)
    contender.begin()
    for work in works:
        contender.turn(work)


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    works = ["one_thread", "eight_threads"] if machine.fake else list(SECONDS)
    samples = {work: {kind: Counter[str]() for kind in KINDS} for work in works}
    with groups.started(machine, KINDS, math.ceil(GROUPS * min(scale, 1)), works) as field:
        for contender in chain(*field):
            _begin(contender, works)
        for contender in chain(*field):
            contender.ask("pin")
            contender.ask("series", works[0], 0.2)  # CUPTI leaves at a call of the program's
        for work in works:
            for contender in chain(*field):
                for file, count in contender.ask("profile", work, SECONDS[work] * scale).items():
                    samples[work][contender.name][owner(file, machine.driver)] += count
        result |= {"samples": samples, "processes": groups.end(field)}
