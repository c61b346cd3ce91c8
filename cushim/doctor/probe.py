"""The script that loads NVIDIA's libraries for `cushim doctor`, so that only it can hang or crash.

Usage: probe.py ANSWERS QUESTION ARGUMENT...  It appends a JSON object to ANSWERS at each
step, which tells how far it came. It runs without site-packages, and imports nothing of ours.
"""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

_CAPABILITY_ATTRIBUTES = (75, 76)
# The driver compiles this for whichever GPU it has.
_PTX = b"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry cushim_doctor() { ret; }
"""


def tell(**facts: object) -> None:
    with open(sys.argv[1], "a") as answers:
        answers.write(json.dumps(facts) + "\n")


def load(path: str) -> ctypes.CDLL:
    tell(step="dlopen")
    return ctypes.CDLL(path)


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    tell(step=function)
    if status := getattr(library, function)(*arguments):
        tell(status=status)
        name = c_char_p()
        if hasattr(library, "cuGetErrorName"):
            library.cuGetErrorName(status, byref(name))
        named = f" ({os.fsdecode(name.value)})" if name.value else ""
        raise OSError(f"{function} failed with error {status}{named}")


def version(path: str, function: str) -> None:
    number = c_int()
    call(load(path), function, byref(number))
    tell(version=number.value)


def gpus(path: str) -> None:
    driver = load(path)
    count, device, major, minor, memory = c_int(), c_int(), c_int(), c_int(), c_size_t()
    name = ctypes.create_string_buffer(256)
    call(driver, "cuInit", 0)
    call(driver, "cuDeviceGetCount", byref(count))
    found = []
    for ordinal in range(count.value):
        call(driver, "cuDeviceGet", byref(device), ordinal)
        call(driver, "cuDeviceGetName", name, len(name), device)
        call(driver, "cuDeviceTotalMem_v2", byref(memory), device)
        for part, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
            call(driver, "cuDeviceGetAttribute", byref(part), attribute, device)
        found.append([name.value.decode(errors="replace"), major.value, minor.value, memory.value])
        tell(gpus=found)


def cupti(core: str, driver_version: str) -> None:
    find = load(core).cushim_find_cupti
    find.restype = ctypes.c_bool
    path = ctypes.create_string_buffer(4096)
    if find(int(driver_version), path):
        tell(path=os.fsdecode(path.value))


def kernel(path: str) -> None:
    driver = load(path)
    device, context, module, function = c_int(), c_void_p(), c_void_p(), c_void_p()
    call(driver, "cuInit", 0)
    call(driver, "cuDeviceGet", byref(device), 0)
    call(driver, "cuDevicePrimaryCtxRetain", byref(context), device)
    call(driver, "cuCtxSetCurrent", context)
    call(driver, "cuModuleLoadData", byref(module), _PTX)
    call(driver, "cuModuleGetFunction", byref(function), module, b"cushim_doctor")
    call(driver, "cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    call(driver, "cuCtxSynchronize")


_QUESTIONS: dict[str, Callable[..., None]] = {
    "version": version,
    "gpus": gpus,
    "cupti": cupti,
    "kernel": kernel,
}

if __name__ == "__main__":
    try:
        _QUESTIONS[sys.argv[2]](*sys.argv[3:])
    except (OSError, AttributeError) as error:
        tell(failure=str(error))
    else:
        tell(step="exit")
