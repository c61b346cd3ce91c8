"""Groups of fresh processes, each with one contender of every kind."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from contenders import Contender, Failure
from machine import Machine

Group = list[Contender]


@contextmanager
def started(
    machine: Machine, kinds: Iterable[str], count: int, works: list[str]
) -> Iterator[list[Group]]:
    def prepare(contender: Contender) -> None:
        for work, why in contender.ask("prepare", works).items():
            raise Failure(f"{contender.name} cannot do {work}: {why}")

    with ExitStack() as stack:
        groups = [
            [stack.enter_context(Contender(machine, kind)) for kind in kinds] for _ in range(count)
        ]
        with ThreadPoolExecutor(count * len(groups[0])) as pool:
            list(pool.map(prepare, chain(*groups)))
        yield groups


def window(contender: Contender, works: list[str]) -> None:
    """It holds all the work, so that CUPTI has met every kernel and the graph."""
    contender.ask("start")
    for work in works:
        contender.turn(work)
    contender.ask("stop")


def end(groups: list[Group]) -> list[dict[str, Any]]:
    """What each process had loaded, and what it recorded."""

    def end_one(contender: Contender) -> dict[str, Any]:
        return {"name": contender.name} | contender.ask("describe") | contender.end()

    with ThreadPoolExecutor(len(groups) * len(groups[0])) as pool:
        return list(pool.map(end_one, chain(*groups)))
