"""All contenders stay alive, and take turns on the GPU in a new order each round."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from contenders import UNITS, Contender, Failure
from machine import Machine

# Rounds in one pass over all the work. The shortest is the noisiest, and the cheapest to repeat.
ROUNDS = dict.fromkeys(UNITS, 2) | {"one_thread": 6, "eight_threads": 6, "full_step": 1}
SECONDS = 180  # after setting up
_EVERYWHERE = ["bare", "bare_again", "idle", "armed", "recording", "after"]
_FLOORS = ["floor", "floor_callbacks"]


class Field:
    """The contenders that still run. One that fails leaves, and the others go on."""

    def __init__(self, contenders: list[Contender], result: dict[str, Any]) -> None:
        self.running, self.result = contenders, result
        self.works: dict[str, list[str]] = {}

    @contextmanager
    def guarded(self, contender: Contender) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            print(failure, flush=True)
            self.result["failures"][contender.name] = str(failure)
            self.running.remove(contender)
            contender.kill()

    def together(self, action: Callable[[Contender], None]) -> None:
        def guarded(contender: Contender) -> None:
            with self.guarded(contender):
                action(contender)

        with ThreadPoolExecutor(len(self.running) or 1) as pool:
            list(pool.map(guarded, list(self.running)))

    def prepare(self, contender: Contender, works: list[str]) -> None:
        failures = contender.ask("prepare", works)
        for work, why in failures.items():
            print(f"{contender.name} cannot do {work}: {why}", flush=True)
            self.result["failures"][f"{contender.name} {work}"] = why
        self.works[contender.name] += [work for work in works if work not in failures]

    def warm_up(self, contender: Contender) -> None:
        contender.begin()
        for work in [work for work in self.works[contender.name] if work != "full_step"]:
            contender.ask("turn", work, 1)
        contender.ask("pin")

    def play(self, work: str, order: random.Random) -> dict[str, float]:
        times = {}
        for contender in order.sample(self.running, len(self.running)):
            plays = contender.name != "counters" or work == "full_step"
            if plays and work in self.works[contender.name]:
                with self.guarded(contender):
                    times[contender.name] = _turn(contender, work)
        return times


def _turn(contender: Contender, work: str) -> float:
    if contender.name != "counters":
        return contender.turn(work)
    # Counters are sampled for the whole GPU, so they must be off in the others' turns.
    contender.ask("start")
    each = contender.turn(work)
    contender.ask("stop")
    time.sleep(0.2)
    return each


def _entries(machine: Machine) -> dict[str, list[str]]:
    if machine.fake:
        return {name: ["one_thread", "eight_threads"] for name in [*_EVERYWHERE, *_FLOORS]}
    names = [*_EVERYWHERE, *_FLOORS, "torch", *(["nsys"] if machine.nsys else [])]
    # Generation loads what the full-size step needs, while it is not yet waiting for memory.
    return {name: list(UNITS) for name in names} | {"counters": ["generation", "full_step"]}


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    result |= {"rounds": {}, "recorded": {}, "failures": {}}
    entries = _entries(machine)
    with ExitStack() as stack:
        field = Field([stack.enter_context(Contender(machine, name)) for name in entries], result)
        field.works = {name: [] for name in entries}
        few = ThreadPoolExecutor(3)  # as many full-size steps as a GPU holds at once

        def prepare(contender: Contender) -> None:
            works = entries[contender.name]
            field.prepare(contender, [work for work in works if work != "full_step"])
            if "full_step" in works:
                few.submit(field.prepare, contender, ["full_step"]).result()

        field.together(prepare)
        field.together(field.warm_up)
        save()
        order, end = random.Random(0), time.monotonic() + SECONDS * scale
        while time.monotonic() < end:
            for work, count in ROUNDS.items():
                for times in filter(None, (field.play(work, order) for _ in range(count))):
                    result["rounds"].setdefault(work, []).append(times)
            save()

        def describe(contender: Contender) -> None:
            result["recorded"][contender.name] = contender.ask("describe")

        def end_one(contender: Contender) -> None:
            if contender.name not in ("bare", "bare_again", "idle", "armed"):
                result["recorded"][contender.name] |= contender.end()
                save()

        field.together(describe)
        field.together(end_one)
