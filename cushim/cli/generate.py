"""`cushim generate`."""

import argparse
import platform
from pathlib import Path

from cushim.build_shim.folder import Proxies
from cushim.build_shim.generate import check_target, copy_to, generate, remember
from cushim.errors import UsageError
from cushim.headers import Headers, find_headers

_DOCKERS_NAMES = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cuda",
        metavar="VERSION",
        help="such as 12.2, 12.2.2, 12 or cu122 (default: the newest)",
    )
    parser.add_argument(
        "--headers",
        metavar="DIR",
        type=Path,
        help="a toolkit, an include folder or a folder of NVIDIA's wheels "
        "(default: an installed copy of that version, or else a download through pip)",
    )
    parser.add_argument(
        "--target",
        metavar="ARCH",
        type=lambda text: _DOCKERS_NAMES.get(text.removeprefix("linux/"), text),
        choices=("x86_64", "aarch64"),
        default=platform.machine(),
        help="x86_64 or aarch64 (default: this machine's); another needs ziglang or a cross gcc",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write lib/, src/ and manifest.json here (default: the cache, where `wrap` looks)",
    )


def list_libraries(proxies: Proxies) -> None:
    for library in (proxies.manifest["driver"], *proxies.manifest["runtimes"]):
        print(f"  {proxies.path / library['file']}  ({len(library['entry_points'])} entry points)")


def describe(headers: Headers, proxies: Proxies, *, was_cached: bool) -> None:
    manifest = proxies.manifest
    state = "were already built" if was_cached else "built"
    print(f"Proxies for CUDA {headers.version} {state}, from {headers.origin}:")
    list_libraries(proxies)
    if not manifest["runtimes"]:
        print("There is no runtime proxy: it needs a libcudart near these headers.")
    if not headers.complete and "cuProfilerStart" not in manifest["driver"]["entry_points"]:
        print("These headers lack the profiler API, so the profiler trigger cannot fire.")


def run(args: argparse.Namespace) -> int:
    is_native = args.target == platform.machine()
    if args.out:
        check_target(args.out)
    elif not is_native:
        raise UsageError(f"`cushim wrap` cannot use proxies for {args.target} here. Add --out DIR.")
    headers = find_headers(args.cuda, args.headers)
    generated = generate(headers, args.target)
    if args.out:
        proxies = copy_to(generated.proxies, args.out)
    else:
        proxies = generated.proxies
        remember(proxies)

    describe(headers, proxies, was_cached=generated.was_cached)
    where = "" if is_native else f", on {args.target}"
    print(
        f"Use them with `cushim wrap --shim {args.out}`{where}."
        if args.out
        else "`cushim wrap` uses them from now on."
    )
    return 0
