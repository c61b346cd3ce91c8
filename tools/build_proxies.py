"""Build the proxies that come with cushim: for a wheel, or in place for this checkout.

They are the driver's for the newest pinned version, and the runtime's for each major's newest.
"""

# ruff: noqa: E402
import argparse
import json
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(CHECKOUT))

import cushim

# An sdist holds no links, so there the package does not lead to the top folders by itself.
cushim.__path__.append(str(CHECKOUT))

from cushim.build_shim.compile import build_proxies
from cushim.build_shim.folder import MANIFEST, NEWEST_DRIVER, PACKAGED
from cushim.build_shim.generate import BUILD_VARIABLES
from cushim.cache import cached_folder, locked
from cushim.errors import CushimError
from cushim.generator.api import driver_api, runtime_api
from cushim.generator.compiler import find_compiler
from cushim.generator.later import read_api, write_api
from cushim.generator.sources import digest_of, generator_sources
from cushim.headers import find_headers, pinned_versions


def parse_headers(folder: Path) -> None:
    newest = {version.major: version for version in pinned_versions()}
    headers = [find_headers(str(version)) for version in newest.values()]
    write_api(driver_api(headers[-1]), folder / NEWEST_DRIVER)
    for api in filter(None, map(runtime_api, headers)):
        write_api(api, folder / f"runtime-{api.cuda}.json")


def build(target: Path, machine: str, work: Path) -> None:
    """`work` keeps the parsed headers and the object files for the next build."""
    version = f"{digest_of(generator_sources())}-{pinned_versions()[-1]}"
    apis = cached_folder(work / f"apis-{version}", parse_headers)
    runtimes = [read_api(path) for path in sorted(apis.glob("runtime-*.json"))]
    compiler = find_compiler(machine)

    # meson reads the compiler and its flags only when it first sets a folder up.
    choices = work / "meson" / "choices.json"
    chosen = json.dumps([machine, sys.executable, *map(os.environ.get, BUILD_VARIABLES)])
    if not choices.exists() or choices.read_text() != chosen:
        shutil.rmtree(choices.parent, ignore_errors=True)
        choices.parent.mkdir()
        choices.write_text(chosen)

    draft = work / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    build_proxies(read_api(apis / NEWEST_DRIVER), runtimes, draft, compiler, choices.parent)
    shutil.copy(apis / NEWEST_DRIVER, draft)

    # A wheel holds no links; `wrap` and `vendor` make this one.
    (draft / "lib" / "libcuda.so").unlink()
    manifest = json.loads((draft / MANIFEST).read_text())
    kept = {name: digest for name, digest in manifest["sha256"].items() if (draft / name).exists()}
    (draft / MANIFEST).write_text(json.dumps(manifest | {"sha256": kept}) + "\n")
    shutil.rmtree(target, ignore_errors=True)
    shutil.move(draft, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a wheel's folder (default: in place)")
    parser.add_argument("--target", help="x86_64 or aarch64 (default: this machine)")
    args = parser.parse_args()
    machine = args.target or platform.machine()
    try:
        if args.out:
            with tempfile.TemporaryDirectory(prefix="cushim-wheel-") as work:
                build(args.out.absolute(), machine, Path(work))
        else:
            with locked(CHECKOUT / "build" / "proxies"):
                build(PACKAGED, machine, CHECKOUT / "build" / "proxies")
    except CushimError as error:
        sys.exit(f"cannot build cushim's proxies: {error}")


if __name__ == "__main__":
    main()
