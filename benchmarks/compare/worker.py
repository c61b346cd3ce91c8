"""The measured program. It does what the benchmark asks over a socket, and answers with times.

Usage: worker.py SOCKET LIBRARY
"""

import ctypes
import gc
import os
import re
import sys
import time
import traceback
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

LAUNCHES_PER_UNIT = 1000
MAX_SAMPLES = 1_000_000  # about 200 s; later ones are left out


def check(status: int, what: str) -> None:
    if status:
        raise RuntimeError(f"{what} gave {status}")


def loaded(name: str) -> str | None:
    found = re.search(rf"/\S*/{re.escape(name)}\S*", Path("/proc/self/maps").read_text())
    return found[0] if found else None


def by_file(addresses: list[int]) -> dict[str, int]:
    """How many lie in each mapped file. Its folder tells a proxy from the real library."""
    maps = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    starts = [int(fields[0].split("-")[0], 16) for fields in maps]
    return dict(Counter("".join(maps[bisect(starts, each) - 1][5:]) for each in addresses))


class Worker:
    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.library.floor_count.restype = ctypes.c_long
        self.library.samples_stop.restype = ctypes.c_long
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.cores = sorted(os.sched_getaffinity(0), reverse=True)
        self.eight_cores = (ctypes.c_int * 8)(*(self.cores * 8)[:8])
        self.units: dict[str, Callable[[], object]] = {}
        self.profiler: Any = None

    def prepare(self, works: list[str]) -> dict[str, str]:
        """Returns why, for each kind of work that cannot be done."""
        if not self.units:
            check(self.library.launches_prepare(), "setting CUDA up")
        failures = {}
        for work in works:
            try:
                self.units[work] = self._unit(work)
                self._timed(work, 1)
                self.turn(work, 1)
            except Exception:
                self.units.pop(work, None)
                failures[work] = traceback.format_exc()
        # Or else a full collection, of a few hundred milliseconds, lands in somebody's turn.
        gc.collect()
        gc.freeze()
        return failures

    def _unit(self, work: str) -> Callable[[], object]:
        count = ctypes.c_long(LAUNCHES_PER_UNIT)
        if work == "one_thread":
            return lambda: check(self.library.launches_from_one(count), "a launch")
        if work == "eight_threads":
            return lambda: self._from_eight(count)
        import models

        return getattr(models, work)()

    def _from_eight(self, count: ctypes.c_long) -> None:
        check(self.library.launches_from_eight(count, self.eight_cores), "a launch")

    def pin(self) -> None:
        """The threads that launch get a core each. Tools' threads, made earlier, stay free."""
        os.sched_setaffinity(0, self.cores[:1])
        for name in Path("/proc/self/task").glob("*/comm"):
            with suppress(OSError):
                if name.read_text().startswith("pt_autograd"):
                    os.sched_setaffinity(int(name.parent.name), self.cores[1:2] or self.cores)

    def _timed(self, work: str, units: int) -> int:
        unit = self.units[work]
        began = time.perf_counter_ns()
        for _ in range(units):
            unit()
        check(self.cuda.cuCtxSynchronize(), "cuCtxSynchronize")
        return time.perf_counter_ns() - began

    def turn(self, work: str, units: int) -> float:
        """Nanoseconds a unit, after one that takes the GPU over from the others."""
        quickly = work in ("small_step", "generation") and "one_thread" in self.units
        self._timed("one_thread" if quickly else work, 1)
        each = self._timed(work, units) / units
        if work == "full_step":
            sys.modules["torch"].cuda.empty_cache()  # the GPU cannot hold everybody's
        return each

    def series(self, work: str, seconds: float) -> list[int]:
        times, end = [], time.monotonic() + seconds
        while time.monotonic() < end or len(times) < 5:
            times.append(self._timed(work, 1))
        return times

    def profile(self, work: str, seconds: float) -> dict[str, int]:
        """Samples of a launching thread, by file. From here on, backward passes stay on ours."""
        if "torch" in sys.modules:
            sys.modules["torch"].autograd.set_multithreading_enabled(False)
        self._timed(work, 1)
        addresses = (ctypes.c_size_t * MAX_SAMPLES)()
        one_of_eight = ctypes.c_int.in_dll(self.library, "launches_thread").value
        thread = one_of_eight if work == "eight_threads" else os.getpid()
        check(self.library.samples_start(thread, addresses, ctypes.c_long(MAX_SAMPLES)), "sampling")
        try:
            self.series(work, seconds)
        finally:
            taken = self.library.samples_stop()
        return by_file(addresses[:taken])

    def _series_after(self, edge: Callable[[], None], work: str, seconds: float) -> list[int]:
        """The first unit's time includes the edge's."""
        began = time.perf_counter_ns()
        edge()
        call = time.perf_counter_ns() - began
        first, *rest = self.series(work, seconds)
        return [call + first, *rest]

    def window(self, work: str, seconds: float, after: float) -> dict[str, list[int]]:
        """The time of each unit in a window, and after it."""
        return {
            "in": self._series_after(self.start, work, seconds),
            "after": self._series_after(self.stop, work, after),
        }

    def floor_window(self, cupti: str, work: str, seconds: float) -> list[int]:
        path = os.fsencode(loaded("libcupti.so") or cupti)
        return self._series_after(
            lambda: check(self.library.floor_start(path, False), "starting CUPTI"), work, seconds
        )

    def launch(self, count: int) -> int:
        """Returns the resident bytes afterwards."""
        self._from_eight(ctypes.c_long(count))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def start(self) -> None:
        check(self.cuda.cuProfilerStart(), "cuProfilerStart")

    def stop(self) -> None:
        check(self.cuda.cuProfilerStop(), "cuProfilerStop")

    def start_floor(self, cupti: str, with_callbacks: bool) -> None:
        path = loaded("libcupti.so") or cupti  # PyTorch's own, as for cushim
        check(self.library.floor_start(os.fsencode(path), with_callbacks), f"starting {path}")

    def end_floor(self) -> dict[str, float]:
        return {"kernels": self.library.floor_count()}

    def start_torch(self) -> None:
        import torch

        torch.cuda.init()
        self.profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
        self.profiler.start()

    def end_torch(self) -> dict[str, float]:
        began, trace = time.monotonic(), Path("trace.json")
        self.profiler.stop()
        self.profiler.export_chrome_trace(str(trace))
        seconds = time.monotonic() - began
        kernels = len(re.findall(rb'"cat": ?"kernel"', trace.read_bytes()))
        return {"kernels": kernels, "bytes": trace.stat().st_size, "seconds": seconds}

    def describe(self) -> dict[str, Any]:
        modules = [sys.modules[name] for name in ("torch", "transformers") if name in sys.modules]
        return {
            "versions": {module.__name__: str(module.__version__) for module in modules},
            "pid": os.getpid(),
            "proxy": bool(loaded("libcushim.so")),
            "cupti": loaded("libcupti.so"),
            "nsys": bool(loaded("libToolsInjection")),
        }


def main() -> None:
    with Client(sys.argv[1]) as connection:
        worker = Worker(sys.argv[2])
        while request := connection.recv():
            try:
                connection.send((None, getattr(worker, request[0])(*request[1:])))
            except Exception:
                connection.send((traceback.format_exc(), None))


if __name__ == "__main__":
    main()
