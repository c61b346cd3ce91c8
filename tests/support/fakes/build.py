"""Build the fakes, proxies and programs once, in a cache that is keyed by their sources.

.ci/portability sets two variables. With CUSHIM_TEST_MACHINE=aarch64 everything is cross-compiled,
and runs under qemu-user. With CUSHIM_TEST_SYSROOT, the fakes and programs use the glibc there.
"""

import csv
import hashlib
import importlib.util
import os
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from cushim.build_shim.folder import open_proxies
from cushim.cache import cache_root, cached_folder
from cushim.generator.api import driver_api
from cushim.generator.sources import sources_digest
from cushim.headers import STAND_INS, fetch_wheel, find_headers
from support.paths import CHECKOUT, DATA

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("CUSHIM_TEST_CACHE") or CHECKOUT / "build" / "tests")

MACHINE = os.environ.get("CUSHIM_TEST_MACHINE") or platform.machine()
IS_FOREIGN = platform.machine() != MACHINE
EMULATOR = [f"qemu-{MACHINE}", "-L", f"/usr/{MACHINE}-linux-gnu"] if IS_FOREIGN else []
SYSROOT = os.environ.get("CUSHIM_TEST_SYSROOT")

SANITIZERS = {
    None: [],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}
DRIVER_VERSIONS = {"old": 12020, "current": 13000, "new": 13090}
CUPTI_WHEELS = {
    "11.8": ("nvidia-cuda-cupti-cu11", "11.8.87"),
    "12.2": ("nvidia-cuda-cupti-cu12", "12.2.142"),
    "12.8": ("nvidia-cuda-cupti-cu12", "12.8.90"),
    "13.0": ("nvidia-cuda-cupti", "13.0.85"),
    "13.5": ("nvidia-cuda-cupti", "13.5.76"),
}
NVTX_WHEEL = ("nvidia-nvtx", "13.5.76")
RUNTIME_HEADERS = {12: "12.2", 13: "13.0"}

headers = cache(find_headers)


def built(name, key, fill):
    """The folder that `fill` makes, once for each key and state of the fakes' sources."""
    return _cached(name, (key, _sources(), MACHINE, SYSROOT), fill)


def _cached(name, key, fill):
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    return cached_folder(CACHE / f"{name}-{digest}", fill)


@cache
def _sources():
    files = sorted([*HERE.glob("*.[ch]"), Path(__file__), *DATA.glob("driver-*")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def cc(*arguments, compiler="cc", cwd=None):
    command = [compiler, "-g", "-O1", "-D_GNU_SOURCE", "-pthread", *map(str, arguments)]
    if IS_FOREIGN:
        command[0] = f"{MACHINE}-linux-gnu-{'g++' if compiler == 'c++' else 'gcc'}"
    if SYSROOT:
        command += [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/lib64"]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{' '.join(command)}\n{done.stderr}"


def include_flags(version="13.0"):
    """CUDA's headers, and stand-ins for what its wheels and this machine may lack."""

    def fill(folder):
        for name in ("crt", "GL", "EGL", "vdpau"):
            (folder / name).symlink_to((STAND_INS / name).resolve())

    stand_ins = built("stand-ins", STAND_INS.resolve(), fill)
    folders = [*headers(version).include_dirs, stand_ins]
    return [f"-I{HERE}", *(f"-isystem{folder}" for folder in folders)]


def _wheel_include(wheel):
    return next(fetch_wheel(*wheel).glob("nvidia/*/include"))


def cupti_include(version="13.0"):
    return _wheel_include(CUPTI_WHEELS[version])


def nvtx_include():
    return _wheel_include(NVTX_WHEEL)


def driver_exports():
    return (DATA / "driver-580-exports.txt").read_text().split()


def lookup_rows():
    """What the real driver answers: name, whether per thread, first version and symbol."""
    with (DATA / "driver-580-proc-address.tsv").open() as file:
        return sorted(
            (row["name"], row["flag"] == "per_thread", int(row["from_version"]), row["symbol"])
            for row in csv.DictReader(file, delimiter="\t")
        )


def _link(folder, soname, sanitizer, arguments, exports, version=""):
    script = folder / "exports.map"
    script.write_text(f"{version} {{ global: {'; '.join(exports)}; local: *; }};\n")
    cc(
        *("-shared", "-fPIC", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"),
        *SANITIZERS[sanitizer],
        *(["-O0"] if sanitizer else []),
        *arguments,
        f"-Wl,-soname,{soname},-Bsymbolic,-z,nodelete,--version-script={script}",
        *("-ldl", "-o", folder / soname),
    )
    (folder / f"{soname.partition('.')[0]}.so").symlink_to(soname)


@cache
def driver(variant="current", sanitizer=None):
    """A folder with libcuda.so.1. "old" has only 12.2's names; "new" adds cuMadeUpForTests."""

    def fill(folder):
        names = driver_exports()
        if variant == "old":
            declared = {entry.name for entry in driver_api(headers("12.2")).entry_points}
            names = [name for name in names if name in declared]
        lines = [
            "struct lookup_row { const char *name; _Bool per_thread; int from; void *function; };",
            f"const int built_version = {DRIVER_VERSIONS[variant]};",
            "int not_written(const char *name);",
            '#define STUB(f) __attribute__((weak, no_sanitize("address", "thread"))) '
            "int f(void) { return not_written(#f); }",
            *(f"STUB({name})" for name in names),
            "const struct lookup_row lookup_rows[] = {",
            *(
                f'{{"{name}", {per_thread:d}, {version}, {symbol}}},'
                for name, per_thread, version, symbol in lookup_rows()
                if symbol in names
            ),
            "{0}};",
        ]
        (folder / "generated.c").write_text("\n".join(lines))
        cc("-c", "-fPIC", "-O0", "-g0", "generated.c", cwd=folder)
        sources = [*include_flags(), *sorted(HERE.glob("driver*.c")), folder / "generated.o"]
        extra = ["cuMadeUpForTests"] if variant == "new" else []
        _link(folder, "libcuda.so.1", sanitizer, sources, names + extra)

    return built(f"driver-{variant}", sanitizer, fill)


def newest_records(version):
    """The record types that this CUPTI writes, as flags for the compiler."""
    text = (cupti_include(version) / "cupti_activity.h").read_text(errors="replace")
    kinds = {"KERNEL": "Kernel", "COPY": "Memcpy", "PEER": "MemcpyPtoP", "FILL": "Memset"}
    return [
        f"-D{macro}_RECORD=CUpti_Activity{kind}"
        + max(re.findall(rf"\}} *CUpti_Activity{kind}(\d+);", text), key=int)
        for macro, kind in kinds.items()
    ]


@cache
def cupti(version="13.0", sanitizer=None):
    """A folder with that version's libcupti, under its real name."""

    def fill(folder):
        include = cupti_include(version)
        text = (include / "cupti_driver_cbid.h").read_text()
        (folder / "generated.c").write_text(
            '#include "cupti_fake.h"\n'
            "const char *const callback_names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {\n"
            + "".join(
                f'[{number}] = "{name}",\n'
                for name, number in re.findall(r"_CBID_(cu\w+)\s*=\s*(\d+)", text)
            )
            + "};\n"
        )
        soname = f"libcupti.so.{version if version == '11.8' else version.partition('.')[0]}"
        sources = [*sorted(HERE.glob("cupti*.c")), folder / "generated.c"]
        flags = [f"-isystem{include}", *include_flags(version), *newest_records(version)]
        _link(folder, soname, sanitizer, [*flags, *sources], ["cupti[A-Z]*"], soname)

    return built(f"cupti-{version}", sanitizer, fill)


@cache
def runtime(major=13, sanitizer=None):
    """A folder with libcudart.so.N and libcudart_static.a."""

    def fill(folder):
        flags = [*include_flags(RUNTIME_HEADERS[major]), HERE / "runtime.c"]
        soname = f"libcudart.so.{major}"
        _link(folder, soname, sanitizer, flags, ["cuda*"], soname)
        cc("-c", "-fPIC", "-fvisibility=hidden", *SANITIZERS[sanitizer], *flags, cwd=folder)
        subprocess.run(["ar", "rcs", "libcudart_static.a", "runtime.o"], cwd=folder, check=True)

    return built(f"runtime-{major}", sanitizer, fill)


def private_cache(folder):
    """A cache for cushim that shares only the downloaded wheels with the user's."""
    wheels = cache_root() / "wheels"
    wheels.mkdir(parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "wheels").exists():
        (folder / "wheels").symlink_to(wheels)
    return folder


def shared_cache():
    """The one that `proxies` fills, so that `cushim vendor` need not build them again."""
    return private_cache(CACHE / "cushim")


@cache
def proxies(version="13.0", sanitizer=None):
    """What `cushim generate --out` makes. It takes a while, so most tests use the packaged ones."""

    def fill(folder):
        flags = " ".join(["-g1", *SANITIZERS[sanitizer]])
        variables = {"CFLAGS": flags, "LDFLAGS": flags} if sanitizer else {}
        variables["CUSHIM_CACHE_DIR"] = str(shared_cache())
        if IS_FOREIGN and importlib.util.find_spec("ziglang"):
            variables["PATH"] = os.path.dirname(sys.executable)  # as with no compiler
        command = [sys.executable, "-m", "cushim", "generate", "--cuda", version, "--out", "out"]
        command += ["--target", MACHINE]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    key = (SANITIZERS[sanitizer], sources_digest(), MACHINE)
    return open_proxies(_cached(f"proxies-{version}", key, fill) / "out", MACHINE)
