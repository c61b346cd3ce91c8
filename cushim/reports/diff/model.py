"""The JSON's objects for a comparison, which docs/diff.md explains."""

from typing import Literal, TypedDict

DIFF_FORMAT = 1
SIDES = ("before", "after")


class Change(TypedDict):
    before_ns: float
    after_ns: float
    change_ns: float
    change: float | None
    noise_ns: float | None
    verdict: str


class ItemChange(Change):
    name: str
    before_count: float | None
    after_count: float | None


class Side(TypedDict):
    processes: int
    steps: float
    models: list[str]
    work: float | None
    source: Literal["windows", "watching"]
    busy_share: float | None  # as watched
    pauses: float  # in a watched run, which its step time leaves out
    pause_ns: float  # their time, divided among all steps


class Changes(TypedDict):
    step_time: Change | None
    gpu_time: Change | None
    kinds: list[ItemChange]
    kernels: list[ItemChange]
    copies: list[ItemChange]


class Diff(Changes):
    format: int
    per_step: bool
    before: Side
    after: Side
    warnings: list[str]
    gaps: list[str]
    per_work: Changes | None


def models_differ(before: Side, after: Side) -> bool:
    return bool(before["models"] and after["models"]) and before["models"] != after["models"]
