"""`cushim diff`: compare two runs, and serve as a regression gate."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cushim.cli.filters import TABLE_ROWS, add_filters, add_text_output, selection_of, table_size
from cushim.errors import CushimError, UsageError
from cushim.progress import Progress
from cushim.reports.output import refuse_recording, write_text

if TYPE_CHECKING:
    from cushim.reports.diff.compare import Diff


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With --fail-over it exits 1 for a regression, and 2 if it cannot judge."
    for name in ("before", "after"):
        parser.add_argument(
            name, metavar=name.upper(), type=Path, help="a folder of recordings, or one file"
        )
    parser.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
    add_text_output(parser)
    parser.add_argument(
        "--fail-over",
        metavar="PERCENT",
        type=_share,
        help="fail if the time grew by more than this, such as 5%%, and beyond the noise",
    )
    parser.add_argument(
        "--fail-on",
        type=str.lower,
        choices=("gpu", "step"),
        help="which time: that of the GPU's work (the default), or of the whole step",
    )
    add_filters(parser, f"rows per table, 0 for all (default: {TABLE_ROWS}; all in JSON)")


def _share(text: str) -> float:
    # A bare 0.05 could mean either of two things, and a gate must not guess.
    if not re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+) ?%", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage; write it as 5%")
    return float(text[:-1]) / 100


def run(args: argparse.Namespace) -> int:
    from cushim.reports.diff.gate import judge
    from cushim.reports.diff.table import render_diff

    refuse_recording(args.output)
    gated = args.fail_over is not None
    if args.fail_on and not gated:
        raise UsageError("--fail-on needs a limit, such as --fail-over 5%")
    try:
        diff = _compare(args)
    except CushimError as error:
        # A gate's status 1 means a regression and nothing else.
        raise (UsageError(str(error)) if gated else error) from None
    gate = judge(diff, args.fail_on or "gpu", args.fail_over) if gated else None

    if args.format == "json":
        rows = slice(args.top or None)
        cut = {"kernels": diff["kernels"][rows], "copies": diff["copies"][rows]}
        text = json.dumps({**diff, **cut, "gate": gate}, indent=2, allow_nan=False) + "\n"
    else:
        text = render_diff(diff, *table_size(args))
    write_text(text, args.output)
    if gate:
        print(
            f"cushim: {'passed' if gate['passed'] else 'FAILED'}: {gate['text']}", file=sys.stderr
        )
    return 1 if gate and not gate["passed"] else 0


def _compare(args: argparse.Namespace) -> "Diff":
    from cushim.analysis.inputs import Inputs
    from cushim.reports.diff.compare import compare

    selection = selection_of(args)
    with Progress() as progress:
        return compare(*(Inputs([path], selection, progress) for path in (args.before, args.after)))
