"""Measure what cushim costs, beside its peers. docs/performance.md explains the method."""

import argparse
import json
import signal
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any

import long_runs
import per_call
import tables
import targets
import turns
import windows
from machine import Machine

PARTS = {
    "calls": per_call.run,
    "turns": turns.run,
    "windows": windows.run,
    "million": long_runs.million,
    "memory": long_runs.memory,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/compare", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("build/compare"), help="a folder for results")
    add("--only", nargs="*", choices=PARTS, default=list(PARTS), help="keep the others' results")
    add("--scale", type=float, default=1.0, help="run longer or shorter; 1 takes about 8 minutes")
    add("--fake", action="store_true", help="use the tests' fake driver, as without a GPU")
    return parser.parse_args()


def run_part(name: str, machine: Machine, args: argparse.Namespace) -> None:
    result: dict[str, Any] = {"machine": machine.describe(), "scale": args.scale}
    lock = threading.Lock()

    def save() -> None:
        with lock:
            (args.output / f"{name}.part").write_text(json.dumps(result))
            (args.output / f"{name}.part").replace(args.output / f"{name}.json")

    print(f"{name} ...", file=sys.stderr, flush=True)
    try:
        PARTS[name](machine, args.scale, result, save)
    except Exception:
        traceback.print_exc()
        result.setdefault("failures", {})[name] = traceback.format_exc()
    save()


def main() -> int:
    args = parse_arguments()
    args.output.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="compare-") as folder:
        machine = Machine(Path(folder), args.fake)
        for name in args.only:
            run_part(name, machine, args)
    files = {name: args.output / f"{name}.json" for name in PARTS}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    verdicts = targets.judge(results)
    text = tables.render(results, verdicts)
    (args.output / "targets.json").write_text(json.dumps(verdicts, indent=1))
    (args.output / "tables.md").write_text(text, encoding="utf-8")
    print(text, end="")
    return int(any(tables.faults(results)))


if __name__ == "__main__":
    sys.exit(main())
