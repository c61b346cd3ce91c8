"""Time `report` on a simulated job of 4,096 ranks that hangs, and check that it names the culprit.

    PYTHONPATH=tests python benchmarks/ranks.py [--keep DIR]

The command runs on two cores. Its memory is the peak of the sum over it and its workers.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from support.many_ranks import TROUBLES, Job

MAX_SECONDS = 30
MAX_BYTES = 10**9
_LOOK_SECONDS = 0.25


def memory_of(pid: int) -> int:
    """With its descendants. Pages that they share count once."""
    total = 0
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += 1024 * sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.M)))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(memory_of(int(child)) for child in children.read_text().split())
    return total


def measure(folder: Path, output: Path) -> tuple[float, int]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "cushim", "report", str(folder), "-o", str(output)]
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            time.sleep(_LOOK_SECONDS)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - began, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=int, default=64, help="ranks in a data group, of 64 groups")
    parser.add_argument("--trouble", choices=TROUBLES, default="host")
    parser.add_argument("--keep", type=Path, help="write the recordings here, or use those here")
    args = parser.parse_args()
    job = Job(data=args.data, trouble=args.trouble, lost=args.data // 4)
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = args.keep or Path(scratch, "job"), Path(scratch, "report.txt")
        if not folder.exists():
            job.write(folder)
        seconds, peak = measure(folder, output)
        head = output.read_text().partition("\n\n")[0]
    print(head)
    print(f"{job.size:,} ranks, {len(job.missing)} missing: {seconds:.1f} s, {peak / 1e6:.0f} MB")
    if head.count("Incident:") != 1 or not re.search(rf"\b{job.culprit}\b", head.split("\n")[0]):
        sys.exit(f"The report should have one incident, which names rank {job.culprit}.")
    if seconds > MAX_SECONDS or peak > MAX_BYTES:
        sys.exit(f"The limits are {MAX_SECONDS} s and {MAX_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
