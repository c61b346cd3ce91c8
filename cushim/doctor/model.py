"""What `cushim doctor` finds. These are the JSON's objects; docs/troubleshooting.md has them."""

from typing import Literal, TypedDict

DIAGNOSIS_FORMAT = 1
KINDS = ("libcuda", "libcudart", "libcupti")


class Finding(TypedDict):
    level: Literal["problem", "note"]  # with a problem, measuring cannot work
    code: str
    text: str  # the cause, and then the cure


class Gpu(TypedDict):
    name: str
    capability: list[int]
    memory_bytes: int


class Library(TypedDict):
    kind: str
    path: str
    origin: str
    cuda: str | None
    unfit: str | None  # why it cannot serve on this machine
    chosen: str | None  # why it would be used


class Driver(TypedDict):
    path: str
    cuda: str | None
    release: str | None  # of the library
    kernel_release: str | None


class Counters(TypedDict):
    permitted: bool | None
    reason: str


class Measured(TypedDict):
    pid: int
    kernels: int
    kernels_with_no_call: int
    gpu_ns: int
    launches: int
    complete: bool
    cupti: str | None
    warnings: dict[str, str]  # the proxy's, by code


class Loaded(TypedDict):
    kind: str
    path: str
    proxy: bool
    asked_as: str | None
    asked_by: str | None


class Loader(TypedDict):
    pid: int
    program: str | None  # none for the child of a fork
    libraries: list[Loaded]


class Command(TypedDict):
    status: int  # minus the signal, if one ended it
    processes: list[Loader]
    measured: list[Measured]


class Diagnosis(TypedDict):
    format: int
    ok: bool
    proxies: str
    driver: Driver | None
    gpus: list[Gpu]
    libraries: list[Library]
    counters: Counters
    trial: Measured | None
    command: Command | None
    findings: list[Finding]


def problem(code: str, text: str) -> Finding:
    return Finding(level="problem", code=code, text=text)


def note(code: str, text: str) -> Finding:
    return Finding(level="note", code=code, text=text)
