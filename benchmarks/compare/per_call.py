"""What the proxy adds to one call, in each of its states. It needs no GPU."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from machine import Machine

CALLS = 10000
_LAUNCH = {"CUSHIM_START": "launch:1000000000"}
_KERNEL = {"CUSHIM_START": "kernel:no_such_kernel"}
CASES = {
    "idle": ("query", 1, {}),
    "launch_1": ("launch", 1, _LAUNCH),
    "launch_8": ("launch", 8, _LAUNCH),
    "kernel_1": ("launch", 1, _KERNEL),
    "kernel_8": ("launch", 8, _KERNEL),
    "calls": ("query", 1, {"CUSHIM_START": "context", "CUSHIM_MEASURE": "calls"}),
    "counter": ("counter", 1, {}),
}


def _without_launches(machine: Machine) -> Path:
    """The driver's name is also the proxy's, so it is linked through a path that leads to it."""
    path = machine.compile("driver.so", "no_launch.c", flags=["-shared"])
    flags = ["-shared", "-Wl,--no-as-needed", str(path)]
    library = machine.compile("no_launch.so", "no_launch.c", flags=flags)
    path.unlink()
    path.symlink_to(machine.driver)
    return library


def run(machine: Machine, scale: float, result: dict[str, Any], save: Callable[[], None]) -> None:
    program = machine.compile("per_call", "per_call.c", flags=[])
    drivers = dict.fromkeys(["query", "counter"], machine.driver)
    drivers["launch"] = _without_launches(machine)
    rounds = max(int(400 * scale), 10)
    for case, (call, threads, variables) in CASES.items():
        folder = Path(tempfile.mkdtemp(dir=machine.folder))
        output = {"CUSHIM_OUTPUT": str(folder)} if variables else {}
        done = subprocess.run(
            [program, drivers[call], call, *map(str, (threads, rounds, CALLS))],
            env=machine.environment | machine.proxy_variables(drivers[call]) | variables | output,
            capture_output=True,
            text=True,
            timeout=600,
        )
        failure = f"status {done.returncode}: {done.stderr}" if done.returncode else None
        if case == "calls" and (count := machine.recorded(folder)["calls"]) < rounds * CALLS:
            failure = failure or f"only {count} of {rounds * CALLS} calls were recorded"
        if failure:
            result.setdefault("failures", {})[case] = failure
        else:
            pairs = (map(float, line.split()) for line in done.stdout.splitlines())
            result[case] = [{"bare": direct, "proxy": proxied} for direct, proxied in pairs]
        save()
