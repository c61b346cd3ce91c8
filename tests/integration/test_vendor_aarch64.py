"""A folder that was cross-built, on a machine with no C compiler."""

import os
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from support.fakes import build
from support.scripted import check_clean, command
from support.vendored import vendor

pytestmark = pytest.mark.skipif(not build.IS_FOREIGN, reason="run by .ci/portability")


def test_the_folder_is_for_that_machine_and_keeps_branch_protection(lab, tmp_path):
    options = ("--cuda", "13.0", "--target", "linux/arm64")
    done = vendor(tmp_path / "out", *options, env={"PATH": os.path.dirname(sys.executable)})
    assert "They need aarch64 and glibc 2.17 or later" in done.stdout, done
    libraries = list((tmp_path / "out/lib").rglob("*.so*"))
    assert len(libraries) == 8
    for path in libraries:
        with path.open("rb") as file:
            elf = ELFFile(file)
            (stack,) = elf.iter_segments("PT_GNU_STACK")
            assert (elf.get_machine_arch(), stack["p_flags"]) == ("AArch64", 6)
            # Grace runs with pages of 64 KiB.
            assert all(each["p_align"] >= 1 << 16 for each in elf.iter_segments("PT_LOAD"))
        assert "BTI, PAC" in subprocess.check_output(["readelf", "-n", path], text=True), path
    needs = subprocess.check_output(["readelf", "-d", tmp_path / "out/lib/libcuda.so.1"], text=True)
    assert "[libcushim-driver.so]" in needs and "runpath: [$ORIGIN]" in needs

    launcher = [*build.EMULATOR, tmp_path / "out/lib/cushim-launcher"]
    words = [*launcher, "-o", "made", "--start", "launch:2", *build.EMULATOR]
    run = lab.bare(*words, *command(lab, "launch a 3"), env={"TMPDIR": tmp_path})
    run.output = tmp_path / "made"
    check_clean(run, 3)
    assert run.kernels == {"a": 2}
