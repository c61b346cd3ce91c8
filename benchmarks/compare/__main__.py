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
import outside
import per_call
import profiles
import tables
import targets
import turns
import windows
from machine import Machine

PARTS = {
    "calls": per_call.run,
    "turns": turns.run,
    "outside": outside.run,
    "profiles": profiles.run,
    "windows": windows.run,
    "million": long_runs.million,
    "memory": long_runs.memory,
}


MAX_SCALE = 1000
ENDINGS = (signal.SIGINT, signal.SIGTERM)


def scale(text: str) -> float:
    if not 0 < float(text) <= MAX_SCALE:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most {MAX_SCALE}")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/compare", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("build/compare"), help="a folder for results")
    add(
        "--only",
        nargs="*",
        choices=PARTS,
        default=list(PARTS),
        help="run these parts, and take the others from earlier results: the cost per call, all "
        "contenders in turns, the cost outside windows, profiles, the pauses of windows, a million "
        "kernels' disk and summary, memory",
    )
    add("--scale", type=scale, default=1.0, help="run longer or shorter; 1 takes about 17 minutes")
    add("--fake", action="store_true", help="use the tests' fake driver, as without a GPU")
    args = parser.parse_args()
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.output).close()
    except OSError as error:
        parser.error(f"cannot write into {args.output}: {error.strerror}. Give -o another folder")
    return args


def run_part(name: str, machine: Machine, args: argparse.Namespace) -> None:
    result: dict[str, Any] = {"machine": machine.describe(), "scale": args.scale}
    lock, unfinished = threading.Lock(), args.output / f"{name}.unfinished.json"

    def save() -> None:
        with lock:
            unfinished.write_text(json.dumps(result))

    print(f"{name} ...", file=sys.stderr, flush=True)
    try:
        PARTS[name](machine, args.scale, result, save)
    except Exception:
        traceback.print_exc()
        result.setdefault("failures", {})[name] = traceback.format_exc()
    save()
    unfinished.replace(args.output / f"{name}.json")


def interrupt(*_: object) -> None:
    """Only once: a second signal would break off the clean-up."""
    for number in ENDINGS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> int:
    args = parse_arguments()
    for number in ENDINGS:
        signal.signal(number, interrupt)
    status = 0
    try:
        with tempfile.TemporaryDirectory(prefix="compare-") as folder:
            machine = Machine(Path(folder), args.fake)
            for name in args.only:
                run_part(name, machine, args)
    except KeyboardInterrupt:
        print("Interrupted. Parts that did not end show earlier results, if any.", file=sys.stderr)
        status = 130
        for number in ENDINGS:
            signal.signal(number, signal.SIG_IGN)  # Python drops its handlers as it exits
    files = {name: args.output / f"{name}.json" for name in PARTS}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    verdicts = targets.judge(results)
    text = tables.render(results, verdicts)
    (args.output / "targets.json").write_text(json.dumps(verdicts, indent=1))
    (args.output / "tables.md").write_text(text, encoding="utf-8")
    print(text, end="")
    return status or int(any(tables.faults(results)))


if __name__ == "__main__":
    sys.exit(main())
