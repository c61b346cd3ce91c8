"""`cushim doctor`."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator

from cushim.doctor.model import KINDS, Command, Diagnosis, Library, Measured
from cushim.text import counted, duration, listed, printable

_LABEL_WIDTH = 11
_PIDS_LISTED = 8
_EPILOG = """\
The status is 1 if measuring cannot work, and otherwise 0.

With a COMMAND, it also runs that as `wrap` would and shows which CUDA libraries each process
loaded. The command's output goes to stderr. Ctrl-C ends it early, and the diagnosis still comes.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--json] [-- COMMAND...]"
    parser.epilog = _EPILOG
    parser.add_argument("--json", action="store_true", help="print the diagnosis as JSON")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    from cushim.doctor.diagnosis import diagnose

    diagnosis = diagnose(args.command[args.command[:1] == ["--"] :])
    if args.json:
        print(json.dumps(diagnosis, indent=2))
    else:
        text = "\n".join(map(printable, _lines(diagnosis)))
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    return 0 if diagnosis["ok"] else 1


def _section(label: str, lines: Iterable[str], otherwise: str = "none found") -> Iterator[str]:
    for index, line in enumerate(list(lines) or [otherwise]):
        yield f"{'' if index else label:{_LABEL_WIDTH}}{line}"


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield from _section("Driver", _driver(diagnosis))
    gpus = (
        f"{index}: {gpu['name']}, compute capability {'.'.join(map(str, gpu['capability']))}, "
        f"{gpu['memory_bytes'] / 2**30:.0f} GiB"
        for index, gpu in enumerate(diagnosis["gpus"])
    )
    yield from _section("GPUs", gpus)
    yield from _section("Proxies", [diagnosis["proxies"]])
    for kind in KINDS:
        libraries = [each for each in diagnosis["libraries"] if each["kind"] == kind]
        yield from _section(kind, (line for each in libraries for line in _library(each)))
    counters = diagnosis["counters"]
    verdict = {True: "permitted", False: "not permitted", None: "unknown"}[counters["permitted"]]
    yield from _section("Counters", [f"{verdict}: {counters['reason']}"])
    trial = diagnosis["trial"]
    yield from _section("Test", [f"on GPU 0, {_measured(trial)}"] if trial else [], "no recording")
    if command := diagnosis["command"]:
        yield from _section("Command", _command(command), "loaded no CUDA library")
    yield ""
    for finding in diagnosis["findings"]:
        yield from _section(finding["level"].capitalize(), [finding["text"]])
    yield "Measuring works." if diagnosis["ok"] else "Measuring cannot work until that is mended."


def _driver(diagnosis: Diagnosis) -> Iterator[str]:
    if driver := diagnosis["driver"]:
        facts = {
            "release": driver["release"],
            "kernel module": driver["kernel_release"],
            "supports CUDA": driver["cuda"],
        }
        known = [f"{name} {value}" for name, value in facts.items() if value]
        yield ", ".join(known) or "of unknown version"


def _library(library: Library) -> Iterator[str]:
    mark = "*" if library["chosen"] else " "
    yield f"{mark} {library['cuda'] or '?':5} {library['path']} ({library['origin']})"
    if library["chosen"]:
        yield f"        chosen: {library['chosen']}"
    if library["unfit"]:
        yield f"        unfit: {library['unfit']}"


def _measured(measured: Measured) -> str:
    if not measured["kernels"]:
        return "no kernel was timed"
    kernels = counted(measured["kernels"], "kernel")
    return f"timed {kernels} ({duration(measured['gpu_ns'])}) with {measured['cupti']}"


def _command(command: Command) -> Iterator[str]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for process in command["processes"]:
        paths = (
            f"  {each['kind']:10}{each['path']}{' (the proxy)' * each['proxy']}"
            for each in process["libraries"]
        )
        alike.setdefault((process["program"] or "a fork", *paths), []).append(str(process["pid"]))
    for (program, *lines), pids in alike.items():
        yield f"{program} (pid {listed(pids, _PIDS_LISTED)}) loaded"
        yield from lines
    for measured in command["measured"]:
        yield f"in pid {measured['pid']}, {_measured(measured)}"
