"""The report's objects for steps, which docs/steps.md explains."""

from typing import TypedDict

from cushim.analysis.totals.model import KernelRow


class TypicalStep(TypedDict):
    step: int
    time_ns: int
    device: int
    busy_ns: int
    idle_ns: int
    busy_share: float
    kernels: list[KernelRow]


class Level(TypedDict):
    turns: int
    launches: int


class StepsRow(TypedDict):
    launches_per_step: int
    count: int
    micro_batches: int
    warm_up: int
    warm_up_ns: int
    launches_outside: int
    median_ns: float
    mean_ns: float
    stdev_ns: float
    min_ns: int
    p10_ns: float
    p90_ns: float
    max_ns: int
    slowest: int
    typical: TypicalStep | None
    levels: list[Level]
    slowest_in_loop: int | None


class SlowStep(TypedDict):
    window: int
    step: int
    start_ns: int
    end_ns: int
    usual_ns: int
    recalled_launches: int
    stall_ns: int
    stall_in: str | None
    stall_after: str | None
