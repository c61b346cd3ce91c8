"""A vendored folder in a root that has only glibc 2.17, a shell and the fakes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.fakes import build
from support.lab import report_of
from support.scripted import SOURCE
from support.vendored import NOBODY, folder_for, gather, install, public_folder, writable

pytestmark = pytest.mark.skipif(
    not build.SYSROOT or os.geteuid() != 0, reason="needs root, and .ci/portability's sysroot"
)

GLIBC = ("ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libpthread.so.0")
PROGRAM = "/program 'launch a 3' 'push r' 'launch b 2' pop"
RUN = "'/opt/a b/bin/cushim-run'"
WAYS = {
    "variables": f"""
        LD_LIBRARY_PATH='/opt/a b/lib' CUSHIM_START=launch:4 CUSHIM_OUTPUT=/tmp/out {PROGRAM}""",
    "cushim-run": f"{RUN} -o /tmp/out --start nvtx:r {PROGRAM}",
    "no shell": f"'/opt/a b/lib/cushim-launcher' -o /tmp/out --start kernel:b {PROGRAM}",
    "on demand": f"""
        {{ until [ -s /tmp/said ]; do :; done; {RUN} start $$ >&2; echo; }} |
            {RUN} -o /tmp/out --start manual /program 'launch a 3' wait 'launch b 2' >/tmp/said
        while read -r line; do echo "$line"; done </tmp/said""",
}


@pytest.fixture
def root(lab):
    with public_folder() as root:
        gather(root / "lib64", build.driver(), build.cupti())
        for name in GLIBC:
            shutil.copy(Path(build.SYSROOT, "lib64", name), root / "lib64")
        for name in ("bin", "proc"):
            (root / name).mkdir()
        shutil.copy(shutil.which("busybox"), root / "bin/sh")
        shutil.copy(lab.compile(SOURCE), root / "program")
        install(folder_for("12.2"), root / "opt/a b")
        writable(root / "tmp")
        yield root


def run_in(root, script):
    """/proc is mounted in a namespace of its own, which ends with the script."""
    chroot = f"{shutil.which('chroot')} --userspec={NOBODY}:{NOBODY} --groups={NOBODY}"
    enter = f'mount --rbind /proc "$0/proc" && exec env -i {chroot} "$0" /bin/sh -c "$1"'
    command = ["unshare", "--mount", "sh", "-c", enter, root, script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("way", WAYS)
def test_a_program_is_measured(root, way):
    assert "version 2.17" in run_in(root, "/lib64/libc.so.6").stdout
    done = run_in(root, WAYS[way])
    assert done.returncode == 0 and done.stdout.endswith("5 kernels ran\n"), done
    (process,) = report_of(root / "tmp/out")["processes"]
    assert {row["name"]: row["count"] for row in process["kernels"]} == {"b": 2}
    assert (process["complete"], process["warnings"]) == (True, [])


def test_runtime_calls_are_seen(lab, root):
    source = """#include <cuda_runtime_api.h>
    int main(void) { void *p; return cudaFree(0) || cudaMalloc(&p, 8); }"""
    shutil.copy(lab.but(runtime=12).compile(source, link=["cudart"]), root / "program")
    shutil.copy(build.runtime(12) / "libcudart.so.12", root / "lib64")
    done = run_in(root, f"{RUN} -o /tmp/out --start call:cuInit --measure calls /program")
    assert done.returncode == 0, done
    (process,) = report_of(root / "tmp/out")["processes"]
    assert "cudaMalloc" in [row["name"] for row in process["calls"]]


def test_the_sampler_runs(root):
    done = run_in(root, '"/opt/a b/lib/cushim-sampler" check 0')
    assert "old-cupti: counters need CUPTI 12.6" in done.stderr, done
