"""Vendored folders, and a place where an ordinary user can reach them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cushim.build_shim.folder import PACKAGE
from cushim.generator.sources import sources_digest
from support.fakes import build
from support.lab import CUSHIM

NOBODY = 65534


def vendor(folder, *options, env=None, **how):
    variables = os.environ | {"CUSHIM_CACHE_DIR": str(build.shared_cache())} | (env or {})
    command = [*CUSHIM, "vendor", folder, *options]
    return subprocess.run(command, env=variables, capture_output=True, text=True, **how)


@cache
def folder_for(version):
    def fill(folder):
        done = vendor(folder / "out", "--cuda", version)
        assert done.returncode == 0, done.stderr

    key = (sources_digest(), (PACKAGE / "build_shim/vendor.py").read_text())
    return build.built(f"vendored-{version}", key, fill) / "out"


def cushim_run(version="12.2"):
    return folder_for(version) / "bin/cushim-run"


@contextmanager
def public_folder():
    """pytest's own folders are closed to other users."""
    folder = Path(tempfile.mkdtemp(prefix="cushim-test-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
        shutil.rmtree(folder)


def install(source, target):
    """Copy a folder as an image would hold it: readable by all, and writable by none."""
    shutil.copytree(source, target, symlinks=True)
    subprocess.run(["chmod", "-R", "a-w", target], check=True)
    return target


def gather(target, *folders):
    """The libraries of several folders, in one."""
    target.mkdir(parents=True)
    for folder in folders:
        for library in folder.glob("lib*.so.*"):
            shutil.copy(library, target)
    return target


def writable(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o1777)
    return folder
