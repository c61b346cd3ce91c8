"""`cushim vendor`."""

import argparse
import os
import shlex
from pathlib import Path

from cushim.build_shim.generate import check_target, generate
from cushim.build_shim.vendor import OUTPUTS, dockerfile_lines, vendor
from cushim.cli.generate import add_source_options, describe
from cushim.generator.glibc import OLDEST
from cushim.headers import find_headers
from cushim.headers.cupti import fetch_cupti


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write it")
    add_source_options(parser)
    parser.add_argument(
        "--with-cupti",
        action="store_true",
        help="add NVIDIA's CUPTI (about 40 MB) and its licence, for images that have none",
    )


def run(args: argparse.Namespace) -> int:
    check_target(args.folder, OUTPUTS)
    headers = find_headers(args.cuda, args.headers)
    cupti = fetch_cupti(headers.version, args.target) if args.with_cupti else None
    generated = generate(headers, args.target)
    proxies = vendor(generated.proxies, cupti, args.folder)

    describe(headers, proxies, was_cached=generated.was_cached)
    if cupti:
        print(f"CUPTI {cupti.release} is in lib/cupti, under licenses/nvidia-cupti.txt.")
    glibc = proxies.manifest["glibc"]
    print(f"They need {args.target} and glibc {glibc} or later.")
    if glibc != OLDEST:
        print(f"For glibc {OLDEST}, run `pip install ziglang` and set CC=zig.")
    source = os.path.relpath(args.folder)
    source = proxies.path.name if source.startswith("..") else source
    print(f"\nAdd to your Dockerfile:\n\n{dockerfile_lines(source)}")
    print(
        "Then `cushim-run start` and `cushim-run stop` measure a job in the container. Elsewhere: "
        f"{shlex.quote(str(args.folder / 'bin/cushim-run'))} COMMAND..."
    )
    return 0
