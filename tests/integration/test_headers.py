"""Finding headers, on tiny stand-in toolkits and wheels. pip sees only a local folder."""

import hashlib
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cushim.errors import CushimError, UsageError
from cushim.headers import CudaVersion, fetch_wheel, find_headers, installed, pinned_versions, pins
from support.paths import CHECKOUT

MACHINE = platform.machine()
PROFILER = {"include/cudaProfiler.h": "", "include/cuda_profiler_api.h": ""}
PINNED = ("11.8", "12.2", "12.6", "12.8", "13.0")


def runtime_files(version):
    major, minor = map(int, version.split(".")[:2])
    return {
        "include/cuda.h": f"/* A stand-in. */\n#define CUDA_VERSION {major * 1000 + minor * 10}\n",
        "include/cuda_runtime_api.h": "",
        f"lib/libcudart.so.{'11.0' if major == 11 else major}": version,
        "lib/libcudart_static.a": "",
    }


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def make_toolkit(root, version):
    return write(root, runtime_files(version) | PROFILER)


def wheel_contents(release):
    """Each wheel's name and files, laid out as NVIDIA does for that major version."""
    major = int(release.split(".")[0])
    for part, files in (("runtime", runtime_files(release)), ("profiler_api", PROFILER)):
        name = f"nvidia_cuda_{part}" + (f"_cu{major}" if major < 13 else "")
        folder = f"cuda_{part}" if major < 13 else f"cu{major}"
        yield name, {f"nvidia/{folder}/{path}": text for path, text in files.items()}


def install_wheels(site, release):
    for _, files in wheel_contents(release):
        write(site, files)
    return site


def make_wheel(folder, name, release, files, machine=MACHINE):
    folder.mkdir(exist_ok=True)
    tag = f"py3-none-manylinux2014_{machine}"
    info = f"{name}-{release}.dist-info"
    metadata = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    path = folder / f"{name}-{release}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in (files | metadata).items():
            archive.writestr(member, text)
    return path


def make_wheels(folder, release, machine=MACHINE):
    return [
        make_wheel(folder, name, release, files, machine) for name, files in wheel_contents(release)
    ]


def pin_of(wheel):
    name, release = wheel.name.split("-")[:2]
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return {"name": name.replace("_", "-"), "version": release, "sha256": {MACHINE: [digest]}}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """A machine without CUDA, whose pip finds the wheels of PINNED in the folder returned."""
    folder = tmp_path / "index"
    table = {v: [pin_of(wheel) for wheel in make_wheels(folder, f"{v}.7")] for v in PINNED}
    write(tmp_path, {"pins.json": json.dumps(table)})
    monkeypatch.setattr(pins, "PINS_FILE", tmp_path / "pins.json")
    monkeypatch.setattr(installed, "SYSTEM_PREFIX", tmp_path / "usr-local")
    monkeypatch.setattr(installed, "sys", type("sys", (), {"path": [str(tmp_path / "site")]}))
    for name in list(os.environ):
        if re.fullmatch(r"PIP_.*|CUDA_(HOME|PATH)|CONDA_PREFIX|\w+_proxy", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    path = [entry for entry in os.get_exec_path() if not shutil.which("nvcc", path=entry)]
    monkeypatch.setenv("PATH", os.pathsep.join(path))
    monkeypatch.setenv("CUSHIM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def failure(*arguments, kind=CushimError):
    with pytest.raises(kind) as caught:
        find_headers(*arguments)
    return str(caught.value)


# Versions


@pytest.mark.parametrize(
    ("spellings", "meant"),
    [
        (["12.2", "12.2.2", "12.2.140", "cu122", "v12.2", "CUDA-12.2", " 12.2 "], "12.2"),
        (["12", "cu12", "12.x"], "12.8"),
        (["cu118", "11"], "11.8"),
        (["cu130", "latest", None], "13.0"),
    ],
)
def test_a_version_means_what_a_user_expects(tmp_path, spellings, meant):
    for version in (*PINNED, "12.9", "13.9"):
        make_toolkit(tmp_path / f"usr-local/cuda-{version}", version)
    assert {str(find_headers(spelling).version) for spelling in spellings} == {meant}


@pytest.mark.parametrize(
    ("version", "advice"),
    [
        ("12.7", "nearest versions are 12.6 and 12.8"),
        ("14", "newer than 13.0"),
        ("10.2", "older than 11.8"),
        ("122", "Did you mean 12.2?"),
        ("12,2", "Did you mean 12.2?"),
        ("twelve", "like 12.2"),
        ("", "like 12.2"),
    ],
)
def test_an_unknown_version_is_a_usage_error_with_advice(version, advice):
    assert advice in failure(version, kind=UsageError)


def test_an_architecture_without_wheels_is_told_to_name_headers(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "ppc64le")
    assert pinned_versions() == ()
    assert re.search("ppc64le.*--headers", failure("12.2", kind=UsageError))


# --headers


def test_a_toolkit_is_found_from_its_root_its_include_folder_or_its_cuda_h(tmp_path):
    root = make_toolkit(tmp_path / "odd [name]", "12.2")
    (root / "lib").rename(root / "lib64")
    for location in (root, root / "include", root / "include/cuda.h"):
        headers = find_headers(None, location)
        assert headers.version == CudaVersion(12, 2)
        assert headers.include_dirs == (root / "include",)
        assert headers.runtime_library == root / "lib64/libcudart.so.12"


def test_the_native_target_of_a_cross_toolkit_is_preferred(tmp_path):
    make_toolkit(tmp_path / "conda/targets/a-foreign-linux", "12.2")
    native = make_toolkit(tmp_path / f"conda/targets/{MACHINE}-linux", "12.2")
    (native / "lib").rename(tmp_path / "conda/lib")
    headers = find_headers("12", tmp_path / "conda")
    assert headers.include_dirs == (native / "include",)
    assert headers.runtime_library == tmp_path / "conda/lib/libcudart.so.12"


def test_a_bare_include_folder_needs_no_runtime_library_or_profiler_headers(tmp_path):
    root = write(tmp_path / "bare", runtime_files("12.2"))
    shutil.rmtree(root / "lib")
    assert find_headers("12.2", root / "include").runtime_library is None


def test_a_runtime_library_of_another_version_is_not_taken(tmp_path):
    root = make_toolkit(tmp_path / "mixed", "12.2")
    (root / "lib/libcudart.so.12").rename(root / "lib/libcudart.so.12.8.90")
    (root / "lib/libcudart.so.12").symlink_to("libcudart.so.12.8.90")
    write(root, {"lib/libcudart.so.13": ""})
    assert find_headers(None, root).runtime_library is None


@pytest.mark.parametrize(("release", "folders"), [("12.2.7", 2), ("13.0.7", 1)])
def test_installed_wheels_are_found_from_any_level(tmp_path, release, folders):
    site = install_wheels(tmp_path / "venv/lib/python3.12/site-packages", release)
    for location in (tmp_path / "venv", site, site / "nvidia"):
        headers = find_headers(release, location)
        assert len(headers.include_dirs) == folders
        assert headers.complete


def test_a_folder_of_wheels_gives_the_version_asked_for_or_else_its_newest(index):
    make_wheels(index, "14.1.3")
    for asked, given in (("12.2", "12.2"), ("12", "12.8"), ("14.1", "14.1"), (None, "14.1")):
        headers = find_headers(asked, index)
        assert str(headers.version) == given
        assert headers.complete


def test_the_newest_native_patch_in_a_folder_of_wheels_wins(index):
    make_wheels(index, "12.2.140")
    make_wheels(index, "12.2.200", machine="riscv64")
    assert find_headers("12.2", index).runtime_library.read_text() == "12.2.140"


def test_one_wheel_is_enough_and_brings_in_the_profiler_wheel_beside_it(tmp_path):
    runtime, profiler = make_wheels(tmp_path / "wheels", "12.2.7")
    assert find_headers(None, runtime).complete
    assert "holds no cuda.h" in failure(None, profiler)
    profiler.unlink()
    assert not find_headers(None, runtime).has("cudaProfiler.h")


def test_a_version_mismatch_says_what_was_found(tmp_path, index):
    assert "holds 12.8." in failure("12.2", make_toolkit(tmp_path / "toolkit", "12.8"))
    assert "holds 11.8, 12.2, 12.6, 12.8, 13.0." in failure("12.4", index)
    assert "holds 11.8." in failure("12", next(index.glob("*runtime_cu11*")))


@pytest.mark.parametrize(
    ("files", "location", "cause"),
    [
        ({}, "absent", "No such file"),
        ({"notes.txt": ""}, ".", "found no cuda.h"),
        ({"notes.txt": ""}, "notes.txt", "neither a folder nor a wheel"),
        ({"cuda.h": "int x;"}, ".", "does not define CUDA_VERSION"),
        ({"cuda.h/x": ""}, ".", "cannot read"),
        ({"cuda.h": "#define CUDA_VERSION 12020"}, ".", "no cuda_runtime_api.h"),
        ({"nvidia_cuda_runtime-13.0.1-py3-none-any.whl": "<html>"}, ".", "not a sound wheel"),
    ],
)
def test_an_unusable_location_is_named_with_the_cause(tmp_path, files, location, cause):
    folder = write(tmp_path / "given", files)
    message = failure(None, folder / location)
    assert cause in message
    assert str(folder) in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_an_unreadable_folder_is_reported(tmp_path):
    (tmp_path / "closed").mkdir(mode=0)
    assert "Permission denied" in failure(None, tmp_path / "closed")
    (tmp_path / "closed").chmod(0o700)


def test_a_wheel_cannot_write_outside_the_cache(tmp_path):
    for member in ("../../../include/escaped.h", f"{tmp_path}/include/escaped.h"):
        wheel = make_wheel(tmp_path / "wheels", "nvidia_cuda_runtime", "13.0.7", {member: ""})
        assert "outside the archive" in failure(None, wheel)
    assert not list(tmp_path.rglob("escaped.h"))


# Installations


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PATH"])
def test_a_toolkit_is_found_through_the_environment(tmp_path, monkeypatch, variable):
    root = write(make_toolkit(tmp_path / "toolkit", "12.2"), {"bin/nvcc": ""})
    (root / "bin/nvcc").chmod(0o755)
    monkeypatch.setenv(variable, str(root / "bin" if variable == "PATH" else root))
    assert find_headers("12.2").origin == f"the toolkit at {root}"


def test_an_installed_version_newer_than_the_pins_is_used(tmp_path):
    make_toolkit(tmp_path / "usr-local/cuda", "14.1")
    assert find_headers("14").version == CudaVersion(14, 1)


def test_only_cuda_h_says_which_of_two_overlapping_wheels_is_installed(tmp_path):
    install_wheels(tmp_path / "site", "12.2.7")
    site = install_wheels(tmp_path / "site", "11.8.7")
    toolkit = make_toolkit(tmp_path / "usr-local/cuda", "12.2")
    library = site / "nvidia/cuda_runtime/lib/libcudart.so.11.0"
    assert find_headers("11.8").runtime_library == library
    assert find_headers("12.2").include_dirs == (toolkit / "include",)


@pytest.mark.parametrize("lost", [*PROFILER, "include/cuda_runtime_api.h", "lib/libcudart.so.12"])
def test_damaged_and_incomplete_installations_are_passed_over(tmp_path, lost):
    write(tmp_path / "usr-local/cuda", {"include/cuda.h": "damaged"})
    (make_toolkit(tmp_path / "usr-local/cuda-12", "12.2") / lost).unlink()
    whole = make_toolkit(tmp_path / "usr-local/cuda-12.2", "12.2")
    assert find_headers("12.2").include_dirs == (whole / "include",)


# Downloads


def test_a_download_keeps_only_what_is_needed_and_is_then_served_from_the_cache(tmp_path, index):
    first = find_headers("12.2")
    shutil.rmtree(index)
    second = find_headers("12.2")
    assert first.complete
    assert "downloaded" in first.origin
    assert "cached" in second.origin
    assert second.include_dirs == first.include_dirs
    kept = {path.name for path in (tmp_path / "cache").glob("wheels/*/**/*") if path.is_file()}
    assert {name for name in kept if not name.endswith(".h")} == {"libcudart.so.12"}

    (first.include_dirs[0] / "cuda.h").write_text("")
    assert re.search(f"damaged. Delete {re.escape(str(tmp_path))}", failure("12.2"))


def test_a_wheel_with_the_wrong_hash_is_refused_even_if_fetched_unchecked_before(index):
    name, files = next(wheel_contents("12.2.7"))
    wheel = make_wheel(index, name, "12.2.7", files | {"nvidia/cuda_runtime/include/more.h": ""})
    assert list(fetch_wheel("nvidia-cuda-runtime-cu12", "12.2.7").rglob("more.h"))
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert f"sha256 {digest}, which is not the pinned one" in failure("12.2")


def test_constraints_on_what_pip_installs_do_not_block_a_download(tmp_path, monkeypatch):
    write(tmp_path, {"constraints.txt": "nvidia-cuda-runtime-cu12==12.8.7"})
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "constraints.txt"))
    assert find_headers("12.2").complete


def test_without_a_network_the_message_gives_a_command_that_cures_it(tmp_path, monkeypatch):
    # A port that is bound but does not listen refuses every connection.
    with socket.socket() as dead, monkeypatch.context() as offline:
        dead.bind(("127.0.0.1", 0))
        offline.delenv("PIP_NO_INDEX")
        offline.delenv("PIP_FIND_LINKS")
        offline.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{dead.getsockname()[1]}/simple")
        message = failure("12.2")
    assert "could not reach its package index" in message
    assert "--headers cuda-wheels" in message

    _, *arguments = message.splitlines()[-1].split()
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True, capture_output=True)
    assert find_headers("12.2", tmp_path / "cuda-wheels").complete


def test_an_unwritable_cache_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSHIM_CACHE_DIR", str(tmp_path / "pins.json/cache"))
    assert "Set CUSHIM_CACHE_DIR" in failure("12.2")


def test_two_processes_at_once_share_one_download(tmp_path):
    program = (
        "from cushim.headers import fetch_wheel\n"
        "header, = fetch_wheel('nvidia-cuda-runtime', '13.0.7').rglob('cuda.h')\n"
        "print(header, header.stat().st_ino, header.read_text())"
    )
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(subprocess.check_output, [[sys.executable, "-c", program]] * 2)
    assert first == second
    assert b"CUDA_VERSION 13000" in first
    assert len([path for path in (tmp_path / "cache/wheels").iterdir() if path.is_dir()]) == 1


# The real pins


def test_the_pins_cover_every_release_from_11_8(monkeypatch):
    monkeypatch.setattr(pins, "PINS_FILE", CHECKOUT / "headers/pins.json")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    versions = pinned_versions()
    newest_minor = {version.major: version.minor for version in versions}
    every = [CudaVersion(a, b) for a, last in newest_minor.items() for b in range(last + 1)]
    assert versions == tuple(v for v in every if v >= CudaVersion(11, 8) and str(v) != "12.7")


def test_update_pins_takes_the_newest_final_patch_of_each_version(tmp_path):
    releases = {"11.7.99": "", "12.2.53": "", "12.2.140": "", "12.3.1rc1": ""}
    releases["12.2.200"] = " data-yanked"
    for project in ("nvidia-cuda-runtime", "nvidia-cuda-profiler-api"):
        links = [
            f'<a href="x-{release}-py3-none-{system}.whl#sha256={"a" * 64}"{attributes}>x</a>'
            for release, attributes in releases.items()
            for system in ("manylinux2014_x86_64.manylinux_2_17_x86_64", "win_amd64")
        ]
        pages = {"": "", "-cu11": "", "-cu12": "\n".join(links)}
        write(tmp_path, {f"{project}{end}/index.html": page for end, page in pages.items()})
    tool, output = CHECKOUT / "tools/update_pins.py", tmp_path / "new.json"
    subprocess.run([sys.executable, tool, tmp_path.as_uri(), "-o", output], check=True)
    rest = {"version": "12.2.140", "sha256": {"x86_64": ["a" * 64]}}
    names = ("nvidia-cuda-runtime-cu12", "nvidia-cuda-profiler-api-cu12")
    assert json.loads(output.read_text()) == {"12.2": [{"name": name} | rest for name in names]}
