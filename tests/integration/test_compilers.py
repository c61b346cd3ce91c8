"""`generate` takes the user's compiler, which need not be the one that built the package."""

import shutil

import pytest

from support.fakes import build


@pytest.mark.parametrize(
    ("compiler", "machine"), [("clang", "x86_64"), ("aarch64-linux-gnu-gcc", "aarch64")]
)
def test_the_sources_compile_without_warnings(tmp_path, compiler, machine):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    source = build.proxies("13.0").path / "src"
    flags = [
        "-std=gnu11",
        "-Wall",
        "-Wextra",
        "-Werror",
        '-DCUSHIM_VERSION="0"',
        "-DCUSHIM_PRELOAD",
    ]
    build.cc(*flags, f"-I{source}/shim", "-fsyntax-only", *source.glob("*/*.c"), compiler=compiler)
    stubs = source / "runtime13" / f"stubs_{machine}.S"
    target = [f"--target={machine}-linux-gnu"] if compiler == "clang" else []
    build.cc(*flags, *target, "-c", stubs, compiler=compiler, cwd=tmp_path)
