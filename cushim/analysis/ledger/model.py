"""The report's objects for a process and its windows, which docs/reports.md explains."""

from typing import TypedDict


class DeviceRow(TypedDict):
    device: int
    model: str | None
    uuid: str | None
    busy_ns: int
    span_ns: int
    busy_share: float


class WindowRow(TypedDict):
    window: int
    start: str
    stop: str | None
    first_launch: int
    launches: int
    kernels: int
    copies: int
    unfinished: int
    traced: bool
    set_up: bool
    start_ns: int
    close_ns: int | None
    end_ns: int
    wall_ns: int
    inner: bool


class PauseRow(TypedDict):
    window: int
    purpose: str
    start_ns: int
    duration_ns: int
    draining_ns: int


class UnfinishedRow(TypedDict):
    name: str | None
    count: int


class Dropped(TypedDict):
    calls: int
    gpu: int
    ranges: int


class ProxyWarning(TypedDict):
    code: str
    text: str


class Ranked(TypedDict):
    rank: int | None
    nccl_rank: int | None


def shown_rank(process: Ranked) -> int | None:
    """The rank that names a process. Filters go by `rank` alone."""
    return process["nccl_rank"] if process["rank"] is None else process["rank"]


class Header(TypedDict):
    """Says which process this is and what its recording lacks. Exports have it too."""

    pid: int
    rank: int | None
    nccl_rank: int | None
    host: str
    job: str
    command: str
    measure: list[str]
    files: list[str]
    complete: bool
    exited: bool
    running: bool
    warnings: list[str]
    proxy_warnings: list[ProxyWarning]
    launches: int
    captured_launches: int
    failed_launches: int
    untimed_launches: int
    dropped: Dropped
    dropped_windows: int
    unfinished: list[UnfinishedRow]
    unfinished_copies: int
