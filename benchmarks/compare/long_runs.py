"""Millions of launches from eight threads: memory, disk, and the wait for a result."""

from collections.abc import Callable
from typing import Any

from contenders import Contender, Failure
from machine import Machine

BLOCKS = 25
SUMMARIES = 3


def _launch(
    machine: Machine, name: str, count: int, result: dict[str, Any], save: Callable[[], None]
) -> None:
    block = max(count // BLOCKS // 8, 1) * 8
    own = result[name] = {"launches": 0, "resident": []}
    try:
        with Contender(machine, name) as contender:
            contender.ask("prepare", [])
            contender.begin()
            for _ in range(BLOCKS):
                own["resident"].append(contender.ask("launch", block))
                own["launches"] += block
                save()
            own |= contender.end()
    except Failure as failure:
        print(failure, flush=True)
        result.setdefault("failures", {})[name] = str(failure)


def million(
    machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]
) -> None:
    count, result["waits"] = int(1e6 * min(scale, 1)), []
    for _ in range(SUMMARIES):
        _launch(machine, "recording", count, result, save)
        if "seconds" in (own := result["recording"]):
            result["waits"].append({key: own[key] for key in ("seconds", "exit_seconds")})
    if not machine.fake:
        _launch(machine, "torch", count, result, save)


def memory(
    machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]
) -> None:
    """The floor shows what CUPTI itself takes. A short run of it can only show too little."""
    for name, count in (("bare", 2e5), ("floor", 2e5), ("recording", 1e7)):
        _launch(machine, name, int(count * min(scale, 1)), result, save)
