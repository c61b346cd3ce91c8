"""The report's objects for findings, which docs/findings.md explains."""

from typing import TypedDict


class TimeSplit(TypedDict):
    steps: int
    time_ns: float
    host_ns: float
    working: dict[str, float]
    idle: dict[str, float]


class Tracing(TypedDict):
    traced_ns: float
    untraced_ns: int
    untraced_steps: int


class Finding(TypedDict):
    kind: str
    title: str
    text: str
    advice: str
    saving_ns: float
    saving_share: float
    per_step: bool
    line: str | None


class JobFinding(Finding):
    processes: list[int]
