"""Each library's version, whether it fits the driver, and which would be used."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cushim.doctor.ask import ask
from cushim.doctor.model import KINDS, Gpu, Library
from cushim.doctor.search import within_reach
from cushim.headers.versions import CudaVersion
from cushim.launch import core
from cushim.launch.environment import with_cupti_folders

STUB_STATUS = 34
_DRIVER_TOO_OLD = 35
NEEDS_NEWER_DRIVER = "needs a newer driver"
_VERSION_CALLS = {
    "libcuda": "cuDriverGetVersion",
    "libcudart": "cudaRuntimeGetVersion",
    "libcupti": "cuptiGetVersion",
}
# CUPTI counted its versions one by one until CUDA 13. Each is the first number of that release.
_CUPTI_RELEASES = {
    13: (11, 0),
    14: (11, 1),
    15: (11, 2),
    16: (11, 5),
    17: (11, 6),
    18: (11, 8),
    19: (12, 0),
    20: (12, 2),
    21: (12, 3),
    22: (12, 4),
    23: (12, 5),
    24: (12, 6),
    26: (12, 8),
    27: (12, 9),
}
_OLDEST_CUPTI = CudaVersion(11, 8)
_BLACKWELL = 10  # compute capability
_CUPTI_FOR_BLACKWELL = CudaVersion(12, 8)
_TURING = [7, 5]  # compute capability
_LAST_BEFORE_TURING = CudaVersion(12, 9)  # CUDA 13 dropped those GPUs, which its driver still runs.
_ANY_DRIVER = CudaVersion(99, 0)
_PROBES_AT_ONCE = 8


def read_version(kind: str, path: Path | str) -> CudaVersion | str:
    """The version, or why there is none."""
    facts = ask("version", path, _VERSION_CALLS[kind])
    if kind == "libcudart" and facts.get("status") == _DRIVER_TOO_OLD:
        return NEEDS_NEWER_DRIVER
    if "failure" in facts:
        is_stub = kind == "libcuda" and facts.get("status") == STUB_STATUS
        return "a stub, only for linking" if is_stub else str(facts["failure"])
    number = facts["version"]
    if kind != "libcupti":
        return CudaVersion(number // 1000, number % 1000 // 10)
    if number >= 130000:
        return CudaVersion(number // 10000, number % 10000 // 100)
    releases = [release for first, release in _CUPTI_RELEASES.items() if first <= number]
    return CudaVersion(*releases[-1]) if releases else "older than CUDA 11"


def survey_libraries(
    driver: Path | None, cuda: CudaVersion | None, gpus: Sequence[Gpu], shim: Path
) -> list[Library]:
    found: dict[str, Library] = {}

    def add(kind: str, path: Path | str, origin: str) -> Library:
        path = os.path.normpath(path) if _is_same(path, os.path.normpath(path)) else str(path)
        new = Library(kind=kind, path=path, origin=origin, cuda=None, unfit=None, chosen=None)
        return found.setdefault(os.path.realpath(path), new)

    for each in within_reach():
        add(*each)
    if driver:
        add("libcuda", driver, "elsewhere")["chosen"] = _why_driver(driver)
    # The test kernel runs on the first GPU.
    is_old = bool(gpus) and gpus[0]["capability"] < _TURING
    newest = min(cuda or _ANY_DRIVER, _LAST_BEFORE_TURING if is_old else _ANY_DRIVER)
    if cupti := _choose_cupti(shim, newest):
        add("libcupti", cupti, "elsewhere")["chosen"] = _why_cupti(cupti)
    if runtime := os.environ.get("CUSHIM_REAL_LIBCUDART"):
        add("libcudart", runtime, "elsewhere")["chosen"] = "CUSHIM_REAL_LIBCUDART names it"
    else:
        for name in {Path(each["path"]).name for each in found.values()}:
            if name.startswith("libcudart.so.") and (default := core.find_library(name)):
                why = "first of its major on the library path; a program may bring its own"
                add("libcudart", default, "elsewhere")["chosen"] = why

    libraries = sorted(found.values(), key=lambda each: KINDS.index(each["kind"]))
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        versions = pool.map(lambda each: read_version(each["kind"], each["path"]), libraries)
        for library, version in zip(libraries, versions, strict=True):
            if isinstance(version, str):
                library["unfit"] = version
            else:
                library["cuda"] = str(version)
                library["unfit"] = _misfit(library["kind"], version, cuda, gpus)
                is_refused = (
                    library["kind"] == "libcupti" and is_old and version.major > newest.major
                )
                if is_refused and not os.environ.get("CUSHIM_CUPTI"):
                    library["chosen"] = None
    return libraries


def _is_same(one: Path | str, other: Path | str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _choose_cupti(shim: Path, cuda: CudaVersion) -> str | None:
    return ask("cupti", shim, cuda.major * 1000, environment=with_cupti_folders()).get("path")


def _why_driver(path: Path) -> str:
    if os.environ.get("CUSHIM_REAL_LIBCUDA"):
        return "CUSHIM_REAL_LIBCUDA names it"
    on_path = core.find_library(path.name) == path
    return "first on the library path" if on_path else "the program's DT_RUNPATH leads to it"


def _why_cupti(path: str) -> str:
    if os.environ.get("CUSHIM_CUPTI"):
        reason = "CUSHIM_CUPTI names it"
    elif _is_same(path, core.find_library(os.path.basename(path)) or ""):
        reason = "the best major for the driver and the GPU on the library path"
    else:
        reason = "first in the search of CUSHIM_CUPTI_FOLDERS, wheels, conda and the toolkit"
    return f"{reason}; a program's own comes before it"


def _misfit(
    kind: str, version: CudaVersion, cuda: CudaVersion | None, gpus: Sequence[Gpu]
) -> str | None:
    if kind == "libcupti" and version.major > _LAST_BEFORE_TURING.major:
        for gpu in gpus:
            if gpu["capability"] < _TURING:
                return f"{gpu['name']} needs CUPTI 12 or earlier, as in cushim[cu12]"
    if kind != "libcuda" and cuda and version.major > cuda.major:
        return f"{NEEDS_NEWER_DRIVER}, for CUDA {version.major}; this one is for {cuda}"
    if kind == "libcupti" and version < _OLDEST_CUPTI:
        return f"cushim needs CUPTI {_OLDEST_CUPTI} or later"
    if kind == "libcupti" and version < _CUPTI_FOR_BLACKWELL:
        for gpu in gpus:
            if gpu["capability"][0] >= _BLACKWELL:
                return f"{gpu['name']} needs CUPTI {_CUPTI_FOR_BLACKWELL} or later"
    return None
