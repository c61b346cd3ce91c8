"""What a report holds. These are the JSON's objects, which docs/reports.md explains."""

from typing import TypedDict

from cushim.analysis.counters.model import DeviceCounters
from cushim.analysis.findings.model import Finding, JobFinding, TimeSplit
from cushim.analysis.lines.model import Python

REPORT_FORMAT = 1


class Times(TypedDict):
    count: int
    total_ns: int
    mean_ns: float
    median_ns: float
    min_ns: int
    max_ns: int
    share: float


class KernelRow(Times):
    name: str
    mangled: str
    device: int


class CopyRow(Times):
    name: str
    device: int
    bytes: int
    bytes_per_second: float | None


class CallRow(Times):
    name: str
    layer: str


class RangeRow(Times):
    name: str
    domain: str | None
    gpu_ns: int
    kernels: int
    other_threads_gpu_ns: int


class ThreadRow(TypedDict):
    thread: int
    launches: int
    kernels: int
    gpu_ns: int


class DeviceRow(TypedDict):
    device: int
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


class TypicalStep(TypedDict):
    step: int
    time_ns: int
    device: int
    busy_ns: int
    idle_ns: int
    busy_share: float
    kernels: list[KernelRow]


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


class Process(TypedDict):
    pid: int
    rank: int | None
    host: str
    job: str
    command: str
    measure: list[str]
    files: list[str]
    complete: bool
    exited: bool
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
    devices: list[DeviceRow]
    windows: list[WindowRow]
    steps: StepsRow | None
    slow_steps: list[SlowStep]
    time: TimeSplit | None
    findings: list[Finding]
    kernels: list[KernelRow]
    copies: list[CopyRow]
    memsets: list[CopyRow]
    calls: list[CallRow]
    ranges: list[RangeRow]
    threads: list[ThreadRow]
    python: Python | None
    counters: list[DeviceCounters]


class Report(TypedDict):
    format: int
    warnings: list[str]
    findings: list[JobFinding]
    processes: list[Process]
