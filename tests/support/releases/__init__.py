"""Released versions of cushim: what is kept of each in tests/data/releases, and builds of them."""

import dataclasses
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from support.fakes import build
from support.lab import CUSHIM
from support.paths import CHECKOUT, DATA

KEPT = DATA / "releases"
RELEASES = sorted(folder.name for folder in KEPT.iterdir() if folder.is_dir())
CUDA = "12.2"


@dataclasses.dataclass(frozen=True)
class Release:
    """A commit's own cushim, and the folders that it makes."""

    folder: Path

    @property
    def variables(self):
        """With these, `python -m cushim` and `import cushim` are the release's."""
        return {"PYTHONPATH": str(self.folder / "site")}

    @property
    def generated(self):
        return self.folder / "generated"

    @property
    def vendored(self):
        return self.folder / "vendored"


def run(*command, **how):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **how)
    assert done.returncode == 0, f"{done.args}\n{done.stdout}{done.stderr}"
    return done.stdout


def has_commit(commit):
    ask = ["git", "-C", CHECKOUT, "cat-file", "-e", f"{commit}^{{commit}}"]
    try:
        return subprocess.run(ask, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@cache
def release(commit):
    """The first call takes about a minute, and pip fetches that commit's build tools."""
    if not has_commit(commit):
        pytest.skip(f"needs commit {commit} in git's history; try `git fetch --unshallow`")

    def fill(folder):
        made, source = Release(folder), folder / "source"
        source.mkdir()
        run("git", "-C", CHECKOUT, "archive", "-o", folder / "source.tar", commit)
        run("tar", "-xf", folder / "source.tar", "-C", source)
        cache = build.private_cache(folder / "cache")
        how = {"cwd": folder, "env": os.environ | made.variables | {"CUSHIM_CACHE_DIR": str(cache)}}
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target=site", source, **how)
        imported = run(sys.executable, "-c", "import cushim; print(cushim.__file__)", **how)
        assert Path(imported.strip()).is_relative_to(folder)
        run(*CUSHIM, "generate", "--cuda", CUDA, "--out", made.generated, **how)
        run(*CUSHIM, "vendor", "--cuda", CUDA, made.vendored, **how)

    return Release(build.built(f"release-{commit}", None, fill))
