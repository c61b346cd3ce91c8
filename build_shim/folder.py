"""A folder of built proxies, and the places where `wrap` looks for one. Quick to import."""

import hashlib
import json
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import cushim
from cushim.cache import cache_root
from cushim.errors import CushimError, UsageError

PACKAGE = Path(cushim.__file__).parent
PACKAGED = PACKAGE / "proxies"
MANIFEST = "manifest.json"
NEWEST_DRIVER = "driver.json"  # beside the packaged proxies: the API that they were made from


class Library(TypedDict):
    cuda: str
    file: str  # from the folder, like the next
    preload: str | None
    entry_points: list[str]
    undeclared: list[str]  # those that are only forwarded, for want of a prototype


class Manifest(TypedDict):
    cushim: str
    sources: str  # `sources_digest` of the cushim that made it
    machine: str
    compiler: str
    glibc: str  # the oldest that the libraries run on
    driver: Library
    runtimes: list[Library]
    sha256: dict[str, str]  # of every other file


@dataclass(frozen=True)
class Proxies:
    path: Path
    manifest: Manifest

    @property
    def lib(self) -> Path:
        return self.path / "lib"

    @property
    def core(self) -> Path:
        return self.lib / "libcushim.so"

    @property
    def driver(self) -> Path:
        return self.path / self.manifest["driver"]["file"]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def digests_in(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): file_digest(path) for path in files}


def open_proxies(path: Path, wanted_machine: str | None = None) -> Proxies:
    wanted_machine = wanted_machine or platform.machine()
    cure = "Make the folder with `cushim generate --out`."
    try:
        proxies = Proxies(path.absolute(), json.loads((path / MANIFEST).read_bytes()))
        manifest = proxies.manifest
        libraries = [manifest["driver"], *manifest["runtimes"]]
        needed = [proxies.core, *(path / library["file"] for library in libraries)]
        machine, _ = manifest["machine"], manifest["sources"]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}. {cure}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path / MANIFEST} is not a manifest of cushim's. {cure}") from error
    if missing := [file for file in needed if not os.path.isfile(file)]:
        raise UsageError(f"{missing[0]} is missing. {cure}")
    if machine != wanted_machine:
        raise UsageError(f"the proxies in {path} are for {machine}, not {wanted_machine}.")
    return proxies


def is_checkout() -> bool:
    """Whether cushim runs from its sources, where the package links to the top folders."""
    return (PACKAGE.parent / "generator").is_dir() and (PACKAGE / "generator").is_symlink()


def packaged() -> Proxies:
    try:
        return open_proxies(PACKAGED)
    except UsageError as error:
        cure = "Run `make` in this checkout." if is_checkout() else "Install cushim again."
        raise CushimError(
            f"the proxies that come with cushim are missing from {PACKAGED}, or are for another "
            f"processor. {cure}"
        ) from error


def generated_root(sources: str) -> Path:
    """Hosts of two architectures may share a home folder."""
    return cache_root() / "proxies" / f"{cushim.__version__}-{sources}-{platform.machine()}"


def last_generated() -> Proxies | None:
    """What this cushim last generated into the cache, if it is still there."""
    try:
        last = generated_root(packaged().manifest["sources"]) / "last"
        return open_proxies(Path(os.path.realpath(last)))
    except UsageError:
        return None
