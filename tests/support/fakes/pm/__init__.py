"""A fake of CUPTI's PM sampling. pm.cpp says what it can do."""

from functools import cache
from pathlib import Path

from cushim.headers import fetch_wheel
from support.fakes import build

SOURCE = Path(__file__).with_name("pm.cpp")
# The first with PM sampling, and those of the other fakes that have it.
WHEELS = {"12.6": ("nvidia-cuda-cupti-cu12", "12.6.37")} | {
    version: build.CUPTI_WHEELS[version] for version in ("12.8", "13.0", "13.5")
}


def include_flags(version):
    folder = next(fetch_wheel(*WHEELS[version]).glob("nvidia/*/include"))
    return [f"-isystem{folder}", *build.include_flags()]


@cache
def library(version="13.0"):
    """A folder with that version's libcupti."""

    def fill(folder):
        soname = f"libcupti.so.{version.partition('.')[0]}"
        build.cc(
            *("-shared", "-fPIC", "-std=c++17", "-Wall", "-Werror", *include_flags(version)),
            *("-D__CUDA_API_VERSION_INTERNAL", SOURCE, f"-L{build.driver()}", "-lcuda"),
            *(f"-Wl,-soname,{soname}", "-o", folder / soname),
            compiler="c++",
        )

    return build.built(f"pm-{version}", SOURCE.read_text(), fill)
