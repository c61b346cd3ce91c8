"""What `--measure python` adds to a launch, on the fake driver.

    python benchmarks/stacks.py [PYTHON...]

Runs with and without stacks alternate. Each gives the mean time of a launch in its fastest
block of launches, and the table has the difference of the best runs. It fails if a
case is over 1 us.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.lab import Lab
from support.python_stacks import HERE, variables

LIMIT_NS = 1000
PAIRS = 9


def costs(lab: Lab, python: str) -> dict[str, float]:
    runs: dict[str, list[dict[str, float]]] = {"gpu": [], "gpu,python": []}
    for _ in range(PAIRS):
        for measure, results in runs.items():
            with redirect_stdout(None):  # the lab names each program that it runs
                run = lab.measure(python, HERE / "timed.py", measure=measure, env=variables(lab))
            if run.status or run.stderr:
                sys.exit(repr(run))
            results.append(json.loads(run.stdout.splitlines()[0]))
    figures = run.process["python"]
    if figures["gpu_ns_with_line"] < 0.99 * figures["gpu_ns"]:
        sys.exit("the launches got no stacks, so their times say nothing")
    return {
        case: min(each[case] for each in runs["gpu,python"])
        - min(each[case] for each in runs["gpu"])
        for case in runs["gpu"][0]
    }


def main() -> int:
    worst = 0.0
    for python in sys.argv[1:] or [sys.executable]:
        print(subprocess.check_output([python, "--version"], text=True).strip())
        with tempfile.TemporaryDirectory() as folder:
            for case, cost in costs(Lab(Path(folder)), python).items():
                print(f"  {cost:+6.0f} ns per launch  {case}")
                worst = max(worst, cost)
    return int(worst > LIMIT_NS)


if __name__ == "__main__":
    sys.exit(main())
