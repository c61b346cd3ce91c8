"""The driver, its GPUs, and whether it lets us read hardware counters."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cushim.doctor.ask import ask
from cushim.doctor.libraries import STUB_STATUS, read_version
from cushim.doctor.model import Counters, Driver, Finding, Gpu, problem
from cushim.headers.versions import CudaVersion

PROC = Path("/proc")
_RELEASE = r"\b(\d{3,}\.\d+(?:\.\d+)?)\b"
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_FIRST_RELEASE_WITH_PERFMON = 565
_NO_DEVICE = 100
_CURES = {
    2: "The GPU's memory is full. Free some, or choose another with CUDA_VISIBLE_DEVICES.",
    STUB_STATUS: "This is the toolkit's stub, which is only for linking. Take its folder off "
    "LD_LIBRARY_PATH, or set CUSHIM_REAL_LIBCUDA to the real driver.",
    46: "Another process has the GPU in exclusive mode. Choose another with CUDA_VISIBLE_DEVICES.",
    _NO_DEVICE: "The driver sees no GPU. Check `nvidia-smi`; a container needs `--gpus all`, and a "
    "Slurm job `--gpus`.",
    802: "The GPUs' fabric is not ready. Start nvidia-fabricmanager, of the driver's release.",
    803: "The library and the kernel module are of different releases. Reboot after a driver "
    "update, or take a `compat` folder off the library path.",
    804: "This GPU cannot use a forward-compatible driver. Take the `compat` folder off the "
    "library path.",
    999: "The kernel's driver is in a bad state, as after a suspend. Load the module nvidia_uvm "
    "again, or reboot.",
}
_OTHERWISE = "It fails without cushim too. Check `nvidia-smi`, and `dmesg` for NVRM or Xid lines."


def examine_driver(path: Path) -> tuple[Driver, CudaVersion | None, list[Gpu], list[Finding]]:
    version = read_version("libcuda", path)
    cuda = None if isinstance(version, str) else version
    driver = Driver(
        path=str(path),
        cuda=str(cuda) if cuda else None,
        release=_first(_RELEASE, os.path.basename(os.path.realpath(path))),
        kernel_release=_kernel_release(PROC),
    )
    facts = ask("gpus", path)
    gpus = [
        Gpu(name=name, capability=[major, minor], memory_bytes=memory)
        for name, major, minor, memory in facts.get("gpus", [])
    ]
    if not gpus and "failure" not in facts:
        facts |= {"failure": "cuDeviceGetCount gave 0", "status": _NO_DEVICE}
    return driver, cuda, gpus, [driver_problem(path, facts)] if "failure" in facts else []


def driver_problem(path: Path, facts: Mapping[str, Any]) -> Finding:
    status = facts.get("status", 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if status == _NO_DEVICE and visible is not None:
        cure = f"CUDA_VISIBLE_DEVICES is '{visible}'. Unset it, or name a GPU of `nvidia-smi -L`."
    elif facts["step"] == "dlopen":
        cure = "Install the driver again, or set CUSHIM_REAL_LIBCUDA to one that loads."
    else:
        cure = _CURES.get(status, _OTHERWISE)
    code = {STUB_STATUS: "stub-driver", _NO_DEVICE: "no-gpu"}.get(status, "driver")
    return problem(code, f"With the driver {path}, {facts['failure']}. {cure}")


def counter_permission(proc: Path = PROC) -> Counters:
    admin_only = _first(r"^RmProfilingAdminOnly: (\d+)", _read(proc / "driver/nvidia/params"))
    if admin_only is None:
        reason = "/proc/driver/nvidia/params does not show RmProfilingAdminOnly"
        return Counters(permitted=None, reason=reason)
    if admin_only == "0":
        return Counters(permitted=True, reason="the driver allows them to every user")
    kept = "the driver keeps them for administrators"
    effective = _first(r"^CapEff:\s*([0-9a-f]+)", _read(proc / "self/status"))
    if effective is None:
        return Counters(permitted=None, reason=f"{kept}, and our capabilities cannot be read")
    enough = {"CAP_SYS_ADMIN": _CAP_SYS_ADMIN}
    if int((_kernel_release(proc) or "0").partition(".")[0]) >= _FIRST_RELEASE_WITH_PERFMON:
        enough["CAP_PERFMON"] = _CAP_PERFMON
    held = [name for name, bit in enough.items() if int(effective, 16) >> bit & 1]
    if not held:
        return Counters(permitted=False, reason=f"{kept}, and we lack {' or '.join(enough)}")
    if _read(proc / "self/uid_map").split() not in ([], ["0", "0", "4294967295"]):
        reason = f"{kept}, and our {held[0]} counts only inside a user namespace"
        return Counters(permitted=False, reason=reason)
    return Counters(permitted=True, reason=f"{kept}, and we have {held[0]}")


def _kernel_release(proc: Path) -> str | None:
    return _first(rf"^NVRM.*?{_RELEASE}", _read(proc / "driver/nvidia/version"))


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
