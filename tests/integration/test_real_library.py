"""The proxy forwards to the very file that the loader would have chosen without it."""

import ctypes.util
import os
import shutil
import subprocess
import sys

import pytest

from cushim.generator.sources import SHIM
from support.fakes import build

SAYS_WHERE = r"""
#include <dlfcn.h>
#include "program.h"

int main(void)
{
#ifdef OPENS
    void *library = dlopen(OPENS, RTLD_NOW);
    if (!library) {
        puts("none");
        return 3;
    }
    __typeof__(cuGetErrorString) *ask = dlsym(library, "cuGetErrorString");
#else
    __typeof__(cuGetErrorString) *ask = cuGetErrorString;
#endif
    const char *path;
    CHECK(ask(FAKE_WHERE, &path));
    char *real = realpath(path, NULL);
    puts(real);
    free(real);
    return 0;
}
"""
OPENS = '-DOPENS="libcuda.so.1"'
without_a_driver = pytest.mark.skipif(
    ctypes.util.find_library("cuda") is not None, reason="this machine has a driver"
)


@pytest.fixture
def lab(lab):
    return lab.but(driver=None, cupti=None, runtime=None)


def driver_in(folder, name="libcuda.so.1"):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(build.driver() / "libcuda.so.1", folder / name)


def path_of(*folders):
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def check_choice(lab, command, folders, expected, proxied=True):
    """Bare, through an idle proxy and under `wrap`."""
    bare = lab.bare(*command, env=path_of(*folders))
    idle = lab.bare(*command, env=path_of(lab.proxies.lib, *folders))
    wrapped = lab.wrap(*command, env=path_of(*folders))
    assert [run.stdout for run in (bare, idle, wrapped)] == [f"{expected}\n"] * 3, wrapped
    assert idle.stderr == ""
    assert ("loaded the driver's proxy, but" in wrapped.stderr) == proxied, wrapped


@pytest.fixture(params=["linked", "opened"])
def program(request, lab):
    if request.param == "linked":
        return lab.compile(SAYS_WHERE)
    return lab.compile(SAYS_WHERE, link=(), flags=[OPENS])


def test_a_forward_compatibility_folder_outranks_the_driver_after_it(lab, tmp_path, program):
    compat = driver_in(tmp_path / "compat", "libcuda.so.590.1")
    (tmp_path / "compat/libcuda.so.1").symlink_to(compat.name)
    driver_in(tmp_path / "system")
    check_choice(lab, [program], [tmp_path / "compat", tmp_path / "system"], compat)


def test_the_toolkits_stub_is_taken_only_where_the_loader_would_take_it(lab, tmp_path, program):
    stub, real = driver_in(tmp_path / "stubs", "libcuda.so"), driver_in(tmp_path / "system")
    check_choice(lab, [program], [stub.parent, real.parent], real)
    (stub.parent / "libcuda.so.1").symlink_to(stub)
    check_choice(lab, [program], [stub.parent, real.parent], stub)


def test_a_library_for_another_machine_is_passed_over(lab, tmp_path, program):
    foreign, real = driver_in(tmp_path / "lib32"), driver_in(tmp_path / "lib64")
    with foreign.open("r+b") as file:
        file.seek(4)
        file.write(b"\1")  # ELFCLASS32
    check_choice(lab, [program], [foreign.parent, tmp_path / "absent", real.parent], real)


def test_a_proxy_that_is_on_the_path_twice_is_passed_over(lab, tmp_path, program):
    second = shutil.copytree(lab.proxies.lib, tmp_path / "second")
    real = driver_in(tmp_path / "system")
    check_choice(lab, [program], [second, lab.proxies.lib, real.parent], real)


def test_an_empty_entry_on_the_path_means_the_working_folder(lab, tmp_path, program):
    here, later = driver_in(tmp_path), driver_in(tmp_path / "system")
    check_choice(lab, [program], [tmp_path / "absent", "", later.parent], here)


@pytest.mark.parametrize("flags", [[], [OPENS]], ids=["linked", "opened"])
def test_a_programs_runpath_is_searched_after_the_variable(lab, tmp_path, flags):
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/own"
    built = lab.compile(SAYS_WHERE, link=() if flags else ("cuda",), flags=[*flags, runpath])
    program = shutil.copy(built, tmp_path)
    own, other = driver_in(tmp_path / "own"), driver_in(tmp_path / "other")
    check_choice(lab, [program], [tmp_path / "absent"], own)
    check_choice(lab, [program], [other.parent], other)


def test_a_programs_rpath_outranks_the_proxy_and_wrap_says_so(lab, tmp_path):
    built = lab.compile(SAYS_WHERE, flags=["-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"])
    own, other = driver_in(tmp_path / "own"), driver_in(tmp_path / "other")
    check_choice(lab, [shutil.copy(built, tmp_path)], [other.parent], own, proxied=False)
    assert "may have gone round the proxy" in lab.runs[-1].stderr


def library_with_runpath(lab, folder, flags):
    shared = ["-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/own", *flags]
    built = lab.compile(SAYS_WHERE, link=() if flags else ("cuda",), flags=shared)
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main()"
    return [sys.executable, "-S", "-c", script, shutil.copy(built, folder / "plugin.so")]


@pytest.mark.parametrize(
    "flags", [[], pytest.param([OPENS], marks=without_a_driver)], ids=["linked", "opened"]
)
def test_a_librarys_runpath_leads_to_the_driver(lab, tmp_path, flags):
    command, own = library_with_runpath(lab, tmp_path, flags), driver_in(tmp_path / "own")
    assert lab.bare(*command).stdout == lab.forward(*command).stdout == f"{own}\n"


def test_the_unversioned_name_reaches_the_proxy(lab, tmp_path):
    real = driver_in(tmp_path / "system")
    (real.parent / "libcuda.so").symlink_to(real.name)
    program = lab.compile(SAYS_WHERE, link=(), flags=['-DOPENS="libcuda.so"'])
    check_choice(lab, [program], [real.parent], real)


FINDS = r"""
#include <stdio.h>
#include "base/loader.h"

int main(int count, char **names)
{
    char path[PATH_MAX];
    puts(cushim_find_library((const char *const *)names + 1, path) ? path : "none");
}
"""


def test_the_loaders_cache_is_searched_in_its_order_after_the_variable(lab, tmp_path):
    """On WSL, only the cache knows /usr/lib/wsl/lib."""
    ldconfig = shutil.which("ldconfig", path=f"{os.defpath}:/sbin:/usr/sbin")
    wsl, later, other = (driver_in(tmp_path / name) for name in ("wsl/lib", "later", "other"))
    # ldconfig sees and writes only this tree, in which the folders have the same paths.
    root = tmp_path / "root"
    (root / "etc").mkdir(parents=True)
    folders = [tmp_path / "proxy", wsl.parent, later.parent]
    shutil.copytree(lab.proxies.lib, folders[0])
    for folder in folders:
        shutil.copytree(folder, root / folder.relative_to("/"))
    (root / "etc/ld.so.conf").write_text("".join(f"{folder}\n" for folder in folders))
    subprocess.run([ldconfig, "-X", "-r", root], check=True, capture_output=True)

    (tmp_path / "finds.c").write_text(FINDS)
    sources = ["finds.c", SHIM / "base/loader.c", SHIM / "base/sys.c"]
    flags = [f"-I{SHIM}", f'-DCACHE_FILE="{root}/etc/ld.so.cache"', "-ffunction-sections"]
    build.cc(*flags, *sources, "-Wl,--gc-sections", "-ldl", "-o", "finds", cwd=tmp_path)

    def found(*folders):
        return lab.bare(tmp_path / "finds", "libcuda.so.1", env=path_of(*folders)).stdout.strip()

    assert found(tmp_path / "absent") == str(wsl)
    assert found(other.parent) == str(other)
    wsl.unlink()
    assert found(tmp_path / "absent") == str(later)


def test_a_system_library_is_found_where_the_loader_finds_it(lab):
    script = """
import ctypes, os, sys
path = ctypes.create_string_buffer(4096)
names = (ctypes.c_char_p * 2)(b"libresolv.so.2")
assert ctypes.CDLL(sys.argv[1]).cushim_find_library(names, path)
assert "libresolv" not in open("/proc/self/maps").read()
ctypes.CDLL("libresolv.so.2")
assert os.path.realpath(path.value.decode()) in open("/proc/self/maps").read()
"""
    run = lab.bare(sys.executable, "-S", "-c", script, lab.proxies.core)
    assert run.status == 0, run


def test_a_variable_names_the_real_driver(lab, tmp_path, program):
    chosen, usual = driver_in(tmp_path / "a b", "any.so"), driver_in(tmp_path / "system")
    variables = {"CUSHIM_REAL_LIBCUDA": chosen}
    idle = lab.bare(program, env=variables | path_of(lab.proxies.lib, usual.parent))
    wrapped = lab.wrap(program, env=variables | path_of(usual.parent))
    assert (idle.stdout, wrapped.stdout) == (f"{chosen}\n",) * 2


@pytest.mark.parametrize("value", ["absent", "folder", "text", "proxy"])
def test_a_variable_that_names_no_real_driver_is_reported(lab, tmp_path, value):
    usual, program = driver_in(tmp_path / "folder"), lab.compile(SAYS_WHERE)
    (tmp_path / "text").write_text("no library")
    (tmp_path / "proxy").symlink_to(lab.proxies.driver)
    variables = {"CUSHIM_REAL_LIBCUDA": tmp_path / value}
    idle = lab.bare(program, env=variables | path_of(lab.proxies.lib, usual.parent))
    assert (idle.status, idle.stdout) == (0, f"{usual}\n")
    assert idle.stderr.count(f"CUSHIM_REAL_LIBCUDA={tmp_path / value} is not a real") == 1
    wrapped = lab.wrap(program, env=variables | path_of(usual.parent))
    assert (wrapped.status, wrapped.stdout) == (2, "")


@without_a_driver
def test_with_no_driver_a_wrapped_program_behaves_as_a_bare_one(lab, program):
    bare, wrapped = lab.bare(program), lab.wrap(program)
    assert bare.status in (3, 127)
    assert (wrapped.status, wrapped.stdout) == (bare.status, bare.stdout)
    assert "there is no CUDA driver" in wrapped.stderr
    assert bare.stderr in wrapped.stderr


@without_a_driver
def test_with_no_driver_a_proxy_on_the_path_answers_like_the_toolkits_stub(lab):
    run = lab.measure(lab.compile('#include "program.h"\nint main(void) { return cuInit(0); }'))
    assert (run.status, run.output.exists()) == (34, False)
