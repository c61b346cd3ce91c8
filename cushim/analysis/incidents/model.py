"""The report's objects for incidents, which docs/incidents.md explains."""

from typing import Literal, TypedDict


class Standstill(TypedDict):
    step: int
    step_in_loop: int | None
    wall_ns: int
    duration_ns: int
    usual_ns: int
    kernel: str | None
    mangled: str | None
    in_call: str | None
    after_call: str | None
    trains: bool


class Incident(TypedDict):
    kind: Literal["fault", "hang", "stall"]
    title: str
    text: str
    processes: list[int]
    culprits: list[int]
    kernel: str | None
    candidates: list[str]
    line: str | None
