"""`cushim wrap` and `cushim watch`."""

import argparse
import ctypes
import os
import shlex
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cushim.errors import UsageError, explain_shortage
from cushim.launch import core
from cushim.launch.apart import GaveUpError, text_from
from cushim.launch.child import CannotForkError, become_program, end_like, run_program
from cushim.launch.choice import Choice, choose_proxies, find_driver, own_proxies
from cushim.launch.environment import given_environment, measuring_environment
from cushim.launch.job_folder import NoJobFolderError, job_folder, leave_to
from cushim.launch.lookout import Lookout
from cushim.launch.milestones import NO_DRIVER
from cushim.launch.outcome import Outcome
from cushim.launch.output import Output, fixed_part, output_of
from cushim.launch.settings import Settings, check_entry_point, read_settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_EXAMPLES = """
examples:
  cushim watch python train.py
  cushim wrap python train.py
  cushim wrap --start steady --stop step:5 python train.py
  cushim wrap --start kernel:gemm:100 --stop launch:5000 python train.py
  cushim wrap --start time:60s --stop time:1s --repeat forever -o job torchrun train.py
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--] COMMAND..."
    parser.epilog = core.help_tables() + _EXAMPLES
    add = parser.add_argument
    for option in core.options():
        add(
            *filter(None, [option.letter, option.name]),
            dest=option.name,
            metavar=option.value_name,
            action="append",
            default=[],
            help=option.help.replace("%", "%%"),
        )
    add("--shim", metavar="DIR", type=Path, help="use the proxies of `cushim generate --out DIR`")
    add("--no-summary", action="store_true", help="print no summary, as with CUSHIM_SUMMARY=0")
    add("command", metavar="COMMAND", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def spell_out(subcommand: str, *words: str) -> list[str]:
    """Gives each switch its value, since argparse would take the command for that."""
    switches = {option.name for option in core.options() if option.is_switch}
    spelt, rest = ["--watch=1"] * (subcommand == "watch"), list(words)
    while rest and rest[0].startswith("-") and rest[0] != "--":
        word = rest.pop(0)
        if word in switches:
            word += f"={rest.pop(0) if rest[:1] == ['exact'] else 1}"
        is_alone = "--no-summary".startswith(word) or "--help".startswith(word) or word == "-h"
        has_value = "=" in word if word.startswith("--") else len(word) > 2
        spelt += [word] if is_alone or has_value or not rest else [word, rest.pop(0)]
    return spelt + rest


def run(args: argparse.Namespace) -> int:
    command = args.command[args.command[:1] == ["--"] :]
    if not command:
        raise UsageError(
            f"there is no command to run. Try `cushim {args.subcommand} python train.py`."
        )
    given = [
        (option.name, value)
        for option in core.options()
        for value in getattr(args, option.name)[0 if option.repeats else -1 :]
    ]
    settings = read_settings(given, no_summary=args.no_summary)
    choice = choose_proxies(args.shim)
    for name in settings.calls:
        check_entry_point(name, choice.entry_points, own_proxies().entry_points)
    if plugin := settings.variables.get("CUSHIM_PLUGIN"):
        from cushim.launch.plugin import check_plugin

        entry_points = choice.proxies.manifest["driver"]["entry_points"]
        settings.variables["CUSHIM_PLUGIN"] = str(check_plugin(plugin, entry_points))
    if misspelt := core.misspelt_variables():
        _say(misspelt)
    names = {name for name, _ in given}
    starts = names & {"--start", "--delay"} or "CUSHIM_START" in os.environ
    if args.subcommand == "watch" and names & {"--stop", "--duration"} and not starts:
        _say("while watching, a window opens only on `cushim start`, unless you give --start.")
    driver = find_driver(command[0])
    with ExitStack() as stack:
        job = _prepare(settings, choice, driver, stack)
        code = _measure(command, job) if job else None
    return end_like(_run_unmeasured(command, settings) if code is None else code)


@dataclass(frozen=True)
class _Job:
    settings: Settings
    choice: Choice
    driver: Path
    output: Output
    folder: Path
    environment: dict[str, str]


def _prepare(
    settings: Settings, choice: Choice, driver: Path | None, stack: ExitStack
) -> _Job | None:
    """None, once it has said why, if the program can only run unmeasured."""
    try:
        output = stack.enter_context(output_of(settings.variables.get("CUSHIM_OUTPUT")))
        settings.variables["CUSHIM_OUTPUT"] = output.pattern
        if driver:
            folder = stack.enter_context(job_folder())
            environment = measuring_environment(settings, choice, driver, folder)
            return _Job(settings, choice, driver, output, folder, environment)
        _say(NO_DRIVER)
    except OSError as error:
        _say(f"the program runs unmeasured: {explain_shortage(error) or error}")
    except NoJobFolderError as error:
        _say(f"the program runs unmeasured: {error}")
    return None


def _run_unmeasured(command: list[str], settings: Settings) -> int:
    try:
        return run_program(command, given_environment(), settings.signals, partial(_relay, ""))
    except CannotForkError:
        become_program(command, given_environment())


def _measure(command: list[str], job: _Job) -> int:
    """The program's exit code, or minus its signal."""
    name = job.environment["CUSHIM_JOB"]
    lookout = Lookout(job.folder, job.driver)
    with ExitStack() as while_running:
        if "counters" in job.settings.measures:
            from cushim.launch.sampler import sampler_ahead

            ahead = sampler_ahead(job.choice.proxies, job.environment, job.driver)
            # A proxy starts the sampler by itself, if we cannot.
            with suppress(OSError):
                while_running.enter_context(ahead)
        try:
            relay = partial(_relay, name)
            code = run_program(command, job.environment, job.settings.signals, relay, lookout.start)
        except CannotForkError as error:
            where = shlex.quote(str(fixed_part(job.output.pattern)))
            _say(
                f"{error} The program takes our place, with no summary. Then: cushim report {where}"
            )
            leave_to(job.folder, [os.getpid()])
            become_program(command, job.environment)
    if survivors := lookout.finish():
        leave_to(job.folder, survivors)
        job.output.is_awaited = True
    _conclude(job, Outcome(name, job.folder, job.output, lookout.escapes.values(), survivors))
    return code


def _say(text: str) -> None:
    with suppress(OSError):
        os.write(2, f"cushim: {text}\n".encode(errors="backslashreplace"))


def _relay(job: str, number: int) -> None:
    from cushim.launch.remote import signal_job

    if not job or not signal_job(job, number):
        _say(f"signal {number} came before the program initialised CUDA, and has no effect.")


def _conclude(job: _Job, outcome: Outcome) -> None:
    """Whatever happens here, we must still end as the program did."""
    interrupts = {signal.SIGINT, signal.SIGTERM}
    while signal.sigtimedwait(interrupts, 0):
        pass
    try:
        for number in interrupts:
            signal.signal(number, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, interrupts)
        _say(_summary(job, outcome))
    except (Exception, KeyboardInterrupt) as error:
        where = fixed_part(job.output.pattern)
        _say(f"no summary ({error!r}). Try `cushim report {shlex.quote(str(where))}`.")
    finally:
        for number in interrupts:
            signal.signal(number, signal.SIG_IGN)


def _prepare_for_arrays() -> None:
    """Only once the program has ended: it must not inherit the variable."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy starts a thread for each core
    # Otherwise glibc gives every freed array back to the system, and the next faults it in again.
    for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 128 << 20)):
        ctypes.CDLL(None).mallopt(option, size)


def _figures(files: list[Path]) -> str:
    def work() -> str:
        _prepare_for_arrays()
        from cushim.reports.text.summary import wrap_summary

        width = os.get_terminal_size(2).columns if sys.stderr and sys.stderr.isatty() else 0
        return wrap_summary(files, width or 100)

    try:
        return text_from(work)
    except GaveUpError as error:
        return f"no summary: {error}."


def _summary(job: _Job, outcome: Outcome) -> str:
    files, others = outcome.recordings()
    remarks = outcome.remarks(files)
    if not files:
        return "\n".join(remarks)
    folders = {file.parent for file in files}
    if any(map(Path.is_absolute, folders)):
        folders = set(map(Path.absolute, folders))
    common = os.path.commonpath(list(folders)) or "."
    where = str(files[0]) if others and len(files) == 1 else common
    shared = " (with other jobs' recordings)" if others and len(files) > 1 else ""
    lines = [
        *([_figures(files)] if job.settings.summary else []),
        *remarks,
        f"Measured through {job.choice.describe(with_runtimes=job.settings.needs_runtime)}.",
        f"Recorded in {where}{shared}. For more: cushim report {shlex.quote(where)}",
    ]
    return "\n".join(lines)
