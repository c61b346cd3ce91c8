"""The command line of the programs with loops: `PROGRAM KIND STEPS MARKS`.

MARKS gets one line for each true step: the time at which it began, on the recording's clock.
"""

import sys
import time

KIND, STEPS = sys.argv[1], int(sys.argv[2])
_MARKS = open(sys.argv[3], "w", buffering=1)  # noqa: SIM115


def mark():
    print(time.monotonic_ns(), file=_MARKS)


def steps():
    for step in range(STEPS):
        mark()
        yield step
