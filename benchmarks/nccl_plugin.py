"""What our plugin adds to a collective while watching. Usage: PYTHONPATH=tests nccl_plugin.py

A program on the fake driver sends the events that NCCL 2.28 sends for one all-reduce, for every
second launch. It fails if the median of the pairs' differences is over the limit.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from support.lab import Lab
from support.nccl import program

LIMIT_NS = 500
LAUNCHES = 40_000


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        run = lab.measure(program(lab), 0, "time", LAUNCHES, watch=1)
        pairs = [map(int, line.split()) for line in run.stdout.splitlines()]
    low, added, high = statistics.quantiles(told - silent for silent, told in pairs)
    print(f"A collective takes {added:.0f} ns longer; the quartiles are {low:.0f} and {high:.0f}.")
    return added > LIMIT_NS


if __name__ == "__main__":
    sys.exit(main())
