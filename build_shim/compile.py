"""From APIs to a folder of proxies: render, compile with meson, and write the manifest."""

import filecmp
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile

import cushim
from cushim.build_shim.folder import MANIFEST, Library, Manifest, digests_in
from cushim.errors import CushimError
from cushim.generator.compiler import Compiler
from cushim.generator.glibc import OLDEST
from cushim.generator.model import Api
from cushim.generator.render import preload_of, render_project
from cushim.generator.sources import sources_digest

_SHOWN_LINES = 25


def build_proxies(
    driver: Api, runtimes: Sequence[Api], target: Path, compiler: Compiler, work: Path | None = None
) -> None:
    """Fill the empty folder `target` with src/, lib/ and the manifest.

    With a `work` folder that is kept, the next build compiles only what has changed.
    """
    render_project(driver, runtimes, target / "src")
    with tempfile.TemporaryDirectory(prefix="cushim-build-") as scratch:
        _compile(target / "src", target, compiler, work or Path(scratch))
    manifest = Manifest(
        cushim=cushim.__version__,
        sources=sources_digest(),
        machine=compiler.machine,
        compiler=compiler.version(),
        glibc=_glibc_needed(target / "lib"),
        driver=_describe(driver, "lib"),
        runtimes=[_describe(runtime, "lib/runtime") for runtime in runtimes],
        sha256=digests_in(target),
    )
    (target / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")


def _describe(api: Api, folder: str) -> Library:
    return Library(
        cuda=api.cuda,
        file=f"{folder}/{api.soname}",
        preload=f"{folder}/{preload_of(api)}" if api.symbol_version else None,
        entry_points=[entry_point.name for entry_point in api.entry_points],
        undeclared=[each.name for each in api.entry_points if not each.prototype],
    )


def _glibc_needed(lib: Path) -> str:
    names = {f"GLIBC_{OLDEST}"}
    for path in filter(Path.is_file, lib.rglob("*")):
        with path.open("rb") as file:
            for needs in ELFFile(file).iter_sections("SHT_GNU_verneed"):
                names |= {each.name for _, versions in needs.iter_versions() for each in versions}
    minors = (re.match(r"GLIBC_2\.(\d+)", name.replace("ABI_DT_RELR", "2.36")) for name in names)
    return f"2.{max(int(minor[1]) for minor in minors if minor)}"


def _machine_file(compiler: Compiler, folder: Path) -> list[str]:
    """meson's options for a compiler whose programs may not run here."""
    if compiler.machine == platform.machine():
        return []

    def listed(words: Sequence[str]) -> str:
        return "[" + ", ".join("'" + word.replace("'", "\\'") + "'" for word in words) + "]"

    Path(folder, "cross.ini").write_text(
        f"[binaries]\nc = {listed(compiler.command)}\nar = {listed(compiler.archiver or ['ar'])}\n"
        f"[host_machine]\nsystem = 'linux'\nendian = 'little'\n"
        f"cpu_family = '{compiler.machine}'\ncpu = '{compiler.machine}'\n"
    )
    return ["--cross-file", "cross.ini"]


def _copy_if_changed(source: str, target: str) -> None:
    """ninja goes by the times of files, so an unchanged one must keep its own."""
    if not os.path.exists(target) or not filecmp.cmp(source, target, shallow=False):
        shutil.copyfile(source, target)


def _compile(source: Path, prefix: Path, compiler: Compiler, work: Path) -> None:
    # A virtual environment that is not activated has ninja beside its interpreter.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    ninja = os.environ.get("NINJA") or shutil.which("ninja", path=path)
    if not ninja:
        raise CushimError("building proxies needs ninja, and it is not on PATH. Install ninja.")
    environment = os.environ | {"NINJA": ninja, "CC": shlex.join(compiler.command), "DESTDIR": ""}
    environment["PATH"] = os.pathsep.join([path, os.defpath])  # meson's rules run rm
    if compiler.archiver:
        environment["AR"] = shlex.join(compiler.archiver)
    meson = [sys.executable, "-m", "mesonbuild.mesonmain"]
    # meson and ninja cannot take every character in a path, so they see only the work folder.
    shutil.copytree(source, work / "src", copy_function=_copy_if_changed, dirs_exist_ok=True)
    shutil.rmtree(work / "prefix", ignore_errors=True)
    if not (work / "build" / "build.ninja").exists():
        options = ["--prefix", str(work / "prefix"), *_machine_file(compiler, work)]
        _run([*meson, "setup", *options, "build", "src"], work, environment)
    _run([ninja, "-C", "build"], work, environment)
    _run([*meson, "install", "-C", "build", "--no-rebuild", "--quiet"], work, environment)
    shutil.copytree(work / "prefix" / "lib", prefix / "lib", symlinks=True)


def _run(command: Sequence[str], folder: Path, environment: dict[str, str]) -> None:
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        lines = [line[:300] for line in done.stdout.splitlines() if not line.startswith("[")]
        raise CushimError(
            f"the proxies do not build with {environment['CC']}:\n"
            + "\n".join(lines[-_SHOWN_LINES:])
            + "\nThey need gcc or clang with the C library's headers; CC chooses the compiler."
        )
