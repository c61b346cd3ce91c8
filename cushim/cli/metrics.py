"""`cushim metrics`."""

import argparse
import re
import textwrap

from cushim.counters.catalogue import Catalogue, Metric, read_catalogue
from cushim.counters.sampler import SamplerError
from cushim.errors import CushimError, UsageError
from cushim.launch.sampler import own_sampler
from cushim.text import counted, printable

_CHIPS = "Try GA100 (A100), GH100 (H100) or GB100 (B200)"
_EPILOG = """\
presets for `cushim wrap --metrics`:
  default    SM activity, tensor activity, and DRAM read and write throughput
  dram       DRAM bytes a second
  nvlink     NVLink bytes a second, received and sent
  occupancy  warps in flight, of the most that fit
  pcie       PCIe bytes a second, read and written

examples:
  cushim metrics 'dram*bytes'
  cushim metrics --chip GA100 tensor
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("pattern", metavar="PATTERN", nargs="?", help="text or a glob, in a name or description")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--gpu", metavar="N", default="0", help="a visible GPU's number or UUID (default: 0)")
    which("--chip", metavar="NAME", help="a chip such as GH100, for which no GPU is needed")


def run(args: argparse.Namespace) -> int:
    catalogue = _catalogue(args.gpu, args.chip)
    metrics = catalogue.matching(args.pattern or "")
    if not metrics:
        nearest = catalogue.nearest(args.pattern or "")
        cure = f"Did you mean {' or '.join(nearest)}?" if nearest else "Try a shorter pattern."
        raise CushimError(
            f"no metric of {catalogue.chip} matches '{printable(args.pattern or '')}'. {cure}"
        )
    exact = [metric for metric in metrics if metric.name == args.pattern]
    print(f"{counted(len(metrics), 'metric')} of {catalogue.chip}")
    for metric in metrics:
        _show(metric, with_endings=metric in exact or len(metrics) == 1)
    if len(metrics) > 1 and not exact:
        print("A name up to its first ending, as the pattern, shows its other endings.")
    return 0


def _catalogue(gpu: str, chip: str | None) -> Catalogue:
    if not re.fullmatch(r"[0-9]{1,4}|(GPU|MIG)-[0-9a-f-]{1,36}", gpu):
        raise UsageError("--gpu takes a number or a UUID, as `nvidia-smi -L` shows them.")
    if chip is not None and not re.fullmatch(r"[A-Za-z]{1,4}[0-9][0-9A-Za-z]{0,8}", chip):
        raise UsageError(f"--chip takes a chip's name. {_CHIPS}.")
    try:
        return read_catalogue(own_sampler(), chip.upper() if chip else gpu)
    except SamplerError as error:
        if chip and error.code == "gpu":
            raise UsageError(f"CUPTI knows no chip {chip}. {_CHIPS}, or a newer CUPTI.") from error
        hint = " With no GPU, try --chip GH100." if error.code == "driver" else ""
        raise CushimError(f"{error}{hint}") from error


def _show(metric: Metric, *, with_endings: bool) -> None:
    print(metric.name + metric.endings[0])
    if metric.description:
        print(f"    {metric.description}")
    if with_endings:
        endings = f"endings: {' '.join(metric.endings)}"
        print(textwrap.fill(endings, 100, initial_indent="    ", subsequent_indent="      "))
