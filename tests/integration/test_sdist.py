"""An sdist has none of the checkout's symbolic links, and must still give a whole wheel."""

import json
import os
import sys
import zipfile

import pytest

from support.fakes import build
from support.lab import CUSHIM
from support.paths import CHECKOUT
from support.releases import has_commit, run
from support.scripted import command


def packaged_files():
    """The last commit's files under cushim/, as they are seen through its links."""

    def tree(path):
        listing = run("git", "-C", CHECKOUT, "ls-tree", "-r", "HEAD", path)
        return [(line.split()[0], line.partition("\t")[2]) for line in listing.splitlines()]

    for mode, name in tree("cushim"):
        if mode == "120000":
            yield from (f"cushim/{inner}" for _, inner in tree(name.removeprefix("cushim/")))
        else:
            yield name


@pytest.mark.skipif(not has_commit("HEAD"), reason="an sdist is made from git's last commit")
def test_the_wheel_from_the_sdist_has_every_file_and_measures(lab, tmp_path):
    cache = build.private_cache(tmp_path / "cache")
    variables = os.environ | {"CFLAGS": "-O0", "CUSHIM_CACHE_DIR": str(cache), "PYTHONPATH": ""}
    # With no option, it builds the sdist, and the wheel from that.
    run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT, cwd=tmp_path, env=variables)
    (wheel,) = tmp_path.glob("dist/*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    copied = [name for name in names if not name.startswith(("cushim/proxies/", "cushim-"))]
    assert sorted(copied) == sorted(packaged_files())

    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel)
    env = {"PYTHONPATH": tmp_path / "site"}
    imported = lab.bare(sys.executable, "-c", "import cushim; print(cushim.__file__)", env=env)
    assert imported.stdout.startswith(str(tmp_path / "site"))
    wrapped = lab.wrap(*command(lab, "launch gemm 3"), env=env)
    assert wrapped.status == 0, wrapped
    report = lab.bare(*CUSHIM, "report", wrapped.output, "--format=json", env=env)
    (process,) = json.loads(report.stdout)["processes"]
    assert [(row["name"], row["count"]) for row in process["kernels"]] == [("gemm", 3)]
