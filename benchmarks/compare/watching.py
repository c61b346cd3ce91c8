"""What watching adds to a step, paired inside one process. Usage: watching.py [SECONDS for each]

It starts itself again with watching on. There it puts the proxy's wrappers in and out between
rounds, by the core's own private function, so both halves of a pair run in the same process.
"""

import ctypes
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from paired import median_of

from cushim.build_shim.folder import packaged

ROUND_SECONDS = 0.03
# The polling thread goes to sleep within this time of the last launch.
SETTLING_SECONDS = 0.5


class Hooks(ctypes.Structure):
    """`struct hooks` of shim/dispatch/hooks.h."""

    _fields_ = [(name, ctypes.c_uint32) for name in ("driver", "runtime", "triggers", "plugin")]


def switch() -> Callable[[bool], None]:
    """Off, the proxy only forwards."""
    core = packaged().core.resolve()
    lines = Path("/proc/self/maps").read_text().splitlines()
    base = next(int(line.partition("-")[0], 16) for line in lines if line.endswith(str(core)))
    with core.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        symbols = {symbol.name: symbol.entry for symbol in table.iter_symbols()}
    kind = Hooks * (symbols["needs"].st_size // ctypes.sizeof(Hooks))
    needs = kind.from_buffer_copy(kind.from_address(base + symbols["needs"].st_value))
    need = ctypes.CFUNCTYPE(None, ctypes.c_int, Hooks)(base + symbols["hooks_need"].st_value)

    def turn(on: bool) -> None:
        for user, hooks in enumerate(needs):
            if hooks.driver:
                need(user, hooks if on else Hooks())

    return turn


def polling_share(during: Callable[[], object], seconds: float) -> float:
    """In percent of a core."""
    tasks = Path("/proc/self/task").iterdir()
    (task,) = [each for each in tasks if (each / "comm").read_text() == "cushim:watch\n"]
    clock = ~int(task.name) << 3 | 6  # Linux's number for a thread's CPU time
    used, began = time.clock_gettime(clock), time.monotonic()
    while time.monotonic() < began + seconds:
        during()
    return 100 * (time.clock_gettime(clock) - used) / (time.monotonic() - began)


def measure(name: str, unit: Callable[[], object], seconds: float) -> None:
    import torch

    def timed(count: int) -> float:
        if count > 1:
            unit()
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(count):
            unit()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    each = min(timed(2) for _ in range(6))
    polling = polling_share(unit, min(seconds, 3))
    turn, added, until = switch(), [], time.monotonic() + seconds
    while time.monotonic() < until:
        times = {}
        for on in random.sample([False, True], 2):
            turn(on)
            times[on] = timed(max(round(ROUND_SECONDS / each), 1))
        added.append(100 * (times[True] / times[False] - 1))
    turn(True)
    cost = median_of(added).text("+.2f", "%")
    print(f"| {name} | {1000 * each:.1f} ms | {len(added)} | {cost} | {polling:.1f} % |")


def main() -> None:
    if "CUSHIM_WATCH" not in os.environ or "CUSHIM_OUTPUT" not in os.environ:
        path = [str(packaged().lib), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        variables = {"CUSHIM_WATCH": "1", "CUSHIM_OUTPUT": tempfile.mkdtemp()} | dict(os.environ)
        variables["LD_LIBRARY_PATH"] = ":".join(path)
        os.execve(sys.executable, [sys.executable, *sys.argv], variables)
    import models

    seconds = float(sys.argv[1]) if sys.argv[1:] else 30
    print("| Work | Bare | Pairs | Added | Polling thread |\n|---|---|---|---|---|")
    measure("GPU-bound step", models.short_kernel_step(), seconds)
    measure("Decoding by graph", models.graph_decoding(), seconds / 6)
    measure("Launch-bound step", models.small_step(), seconds)
    time.sleep(SETTLING_SECONDS)
    print(f"| Idle | | | | {polling_share(lambda: time.sleep(1), 3):.2f} % |")


if __name__ == "__main__":
    main()
