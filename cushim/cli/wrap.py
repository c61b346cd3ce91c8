"""`cushim wrap`."""

import argparse
import ctypes
import os
import shlex
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from cushim.errors import UsageError
from cushim.launch import core
from cushim.launch.child import end_like, run_program
from cushim.launch.choice import Choice, choose_proxies, find_driver, own_proxies
from cushim.launch.environment import given_environment, job_folder, measuring_environment
from cushim.launch.milestones import NO_DRIVER, why_no_recording
from cushim.launch.output import fixed_part, output_pattern, recordings_in
from cushim.launch.settings import Settings, check_entry_point, read_settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_EXAMPLES = """
examples:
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
    add("command", metavar="COMMAND", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    command = args.command[args.command[:1] == ["--"] :]
    if not command:
        raise UsageError("there is no command to run. Try `cushim wrap python train.py`.")
    given = [
        (option.name, value)
        for option in core.options()
        for value in getattr(args, option.name)[0 if option.repeats else -1 :]
    ]
    settings = read_settings(given)
    choice = choose_proxies(args.shim)
    for name in settings.calls:
        check_entry_point(name, choice.entry_points, own_proxies().entry_points)
    if plugin := settings.variables.get("CUSHIM_PLUGIN"):
        from cushim.launch.plugin import check_plugin

        entry_points = choice.proxies.manifest["driver"]["entry_points"]
        settings.variables["CUSHIM_PLUGIN"] = str(check_plugin(plugin, entry_points))
    driver = find_driver(command[0])
    with output_pattern(settings.variables.get("CUSHIM_OUTPUT")) as output, job_folder() as folder:
        settings.variables["CUSHIM_OUTPUT"] = output
        if driver:
            environment = measuring_environment(settings, choice, driver, folder)
            job = environment["CUSHIM_JOB"]
        else:
            environment, job = given_environment(), ""
            _say(NO_DRIVER)
        with ExitStack() as while_running:
            if driver and "counters" in settings.measures:
                from cushim.launch.sampler import sampler_ahead

                while_running.enter_context(sampler_ahead(choice.proxies, environment, driver))
            code = run_program(command, environment, settings.signals, lambda n: _relay(job, n))
        if driver:
            _conclude(settings, choice, folder, job)
    return end_like(code)


def _say(text: str) -> None:
    with suppress(OSError):
        os.write(2, f"cushim: {text}\n".encode(errors="backslashreplace"))


def _relay(job: str, number: int) -> None:
    from cushim.launch.remote import signal_job

    if not job or not signal_job(job, number):
        _say(f"signal {number} came before the program initialised CUDA, and has no effect.")


def _conclude(settings: Settings, choice: Choice, folder: Path, job: str) -> None:
    """Whatever happens here, we must still end as the program did."""
    interrupts = {signal.SIGINT, signal.SIGTERM}
    while signal.sigtimedwait(interrupts, 0):
        pass
    try:
        for number in interrupts:
            signal.signal(number, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, interrupts)
        _say(_summary(settings, choice, folder, job))
    except (Exception, KeyboardInterrupt) as error:
        where = fixed_part(settings.variables["CUSHIM_OUTPUT"])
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


def _summary(settings: Settings, choice: Choice, folder: Path, job: str) -> str:
    files, others = recordings_in(settings.variables["CUSHIM_OUTPUT"], job)
    if not files:
        return why_no_recording(folder)
    _prepare_for_arrays()
    from cushim.reports.text.summary import wrap_summary

    width = os.get_terminal_size(2).columns if sys.stderr and sys.stderr.isatty() else 0
    common = os.path.commonpath([file.parent for file in files]) or "."
    where = str(files[0]) if others and len(files) == 1 else common
    shared = " (with other jobs' recordings)" if others and len(files) > 1 else ""
    return (
        f"{wrap_summary(files, width or 100)}\n"
        f"Measured through {choice.describe(with_runtimes=settings.needs_runtime)}.\n"
        f"Recorded in {where}{shared}. For more: cushim report {shlex.quote(where)}"
    )
