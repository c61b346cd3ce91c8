"""Proxies for one CUDA version, through the cache."""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cushim.build_shim.folder import (
    MANIFEST,
    NEWEST_DRIVER,
    PACKAGED,
    Proxies,
    file_digest,
    generated_root,
    open_proxies,
)
from cushim.cache import cached_folder, locked
from cushim.errors import CushimError, UsageError
from cushim.generator.sources import sources_digest
from cushim.headers import Headers, find_headers, pinned_versions

BUILD_VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")
_OUTPUTS = ("lib", "src", MANIFEST)


@dataclass(frozen=True)
class Generated:
    proxies: Proxies
    was_cached: bool


def generate(headers: Headers, machine: str | None = None) -> Generated:
    machine = machine or platform.machine()

    def fill(folder: Path) -> None:
        # Imported late, to keep a hit in the cache quick.
        from cushim.build_shim.compile import build_proxies
        from cushim.generator.api import both_apis, driver_api
        from cushim.generator.compiler import find_compiler
        from cushim.generator.later import read_api, with_later_names

        compiler = find_compiler(machine)
        driver, runtime = both_apis(headers)
        if any(headers.version < version for version in pinned_versions()):
            kept = PACKAGED / NEWEST_DRIVER
            newest = read_api(kept) if kept.is_file() else driver_api(find_headers(None))
            driver = with_later_names(driver, newest)
        build_proxies(driver, [runtime] if runtime else [], folder, compiler)

    try:
        path = generated_root(sources_digest()) / f"{headers.version}-{_key(headers, machine)}"
        if path.is_dir() and not _is_intact(path, machine):
            with locked(path):
                if not _is_intact(path, machine):
                    shutil.rmtree(path, ignore_errors=True)
        was_cached = path.is_dir()
        return Generated(open_proxies(cached_folder(path, fill), machine), was_cached)
    except OSError as error:
        raise CushimError(
            f"cannot generate the proxies: {error.filename or 'writing'}: {error.strerror}. "
            "The headers must be readable, and CUSHIM_CACHE_DIR and TMPDIR must have room."
        ) from error


def _key(headers: Headers, machine: str) -> str:
    variables = [os.environ.get(name) for name in BUILD_VARIABLES]
    digest = hashlib.sha256(repr([variables, machine, pinned_versions()[-1:]]).encode())
    files = [path for folder in headers.include_dirs for path in sorted(folder.glob("*.h"))]
    # A toolkit's include folder may be /usr/include, so its files are not read.
    for path in filter(os.path.isfile, [*files, *filter(None, [headers.runtime_library])]):
        status = path.stat()
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\0"))
    return digest.hexdigest()[:16]


def _is_intact(path: Path, machine: str) -> bool:
    try:
        return all(
            file_digest(path / name) == digest
            for name, digest in open_proxies(path, machine).manifest["sha256"].items()
        )
    except (OSError, KeyError, UsageError):
        return False


def remember(proxies: Proxies) -> None:
    """Make these the proxies that `wrap` uses."""
    last = proxies.path.with_name("last")
    with locked(last):
        draft = last.with_name(".last.draft")
        draft.unlink(missing_ok=True)
        draft.symlink_to(proxies.path.name)
        draft.replace(last)


def check_target(target: Path, outputs: Sequence[str] = _OUTPUTS) -> None:
    """Refuse, before the work of building, a folder that `copy_to` would refuse."""
    nearest = next(path for path in (target, *target.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):
        raise UsageError(f"{nearest} is not a folder. Give another.")
    with suppress(OSError), _alone_in(target):
        _refuse_to_lose_files(target, outputs)


def _refuse_to_lose_files(target: Path, outputs: Sequence[str]) -> None:
    try:
        # Not `open_proxies`: an output that has lost a file is still ours to replace.
        manifest = json.loads((target / MANIFEST).read_bytes())
        ours = {MANIFEST: None, "lib/libcuda.so": None} if manifest["cushim"] else {}
        ours |= manifest["sha256"]
    except (OSError, ValueError, KeyError, TypeError):
        ours = {}
    cure = "and would be lost. Move it, or give a folder of its own."
    for top in filter(os.path.lexists, (target / name for name in outputs)):
        for path in [top, *top.rglob("*")]:
            name = str(path.relative_to(target))
            if path.is_dir() and not path.is_symlink():
                continue
            if name not in ours:
                raise UsageError(f"{path} was not made by cushim, {cure}")
            # A library can always be built again, and may have been stripped or rebuilt.
            if top.name not in ("lib", MANIFEST) and file_digest(path) != ours[name]:
                raise UsageError(f"{path} has been changed, {cure}")


def copy_to(proxies: Proxies, target: Path, outputs: Sequence[str] = _OUTPUTS) -> Proxies:
    """Replace an earlier output whole. Programs that have its libraries loaded keep them."""
    try:
        target.mkdir(parents=True, exist_ok=True)
        with _alone_in(target), tempfile.TemporaryDirectory(prefix=".cushim-", dir=target) as spare:
            _refuse_to_lose_files(target, outputs)
            # Copied first, so that a full disk leaves the earlier output as it was.
            shutil.copytree(proxies.path, Path(spare, "new"), symlinks=True)
            for name in outputs:
                if os.path.lexists(target / name):
                    (target / name).rename(Path(spare, name))
                Path(spare, "new", name).rename(target / name)
            return open_proxies(target, proxies.manifest["machine"])
    except OSError as error:
        raise CushimError(
            f"cannot write to {target}: {error.strerror or 'a file could not be copied'}. "
            "Give a folder that you can write to, and that has room."
        ) from error


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Locks the folder itself, to leave no file of ours in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
