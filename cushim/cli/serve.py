"""`cushim serve`."""

import argparse
import os
import signal
import sys
from pathlib import Path

from cushim.errors import CushimError, UsageError
from cushim.live.address import DEFAULT_PORT, LOOPBACK, parse_address


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="the output folder, which several hosts may share"
    )
    parser.add_argument(
        "--listen",
        metavar="HOST:PORT",
        default=f"{LOOPBACK}:{DEFAULT_PORT}",
        help="a bare PORT is on loopback, and :PORT on every interface (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    address = parse_address(args.listen)
    try:
        os.scandir(args.folder).close()
    except FileNotFoundError:
        pass
    except NotADirectoryError:
        raise UsageError(f"{args.folder} is no folder. Give the job's output folder.") from None
    except OSError as error:
        raise CushimError(f"cannot read {args.folder}: {error.strerror}") from error
    from cushim.live.server import serve

    # The first process of a container would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    serve(args.folder, address)
