"""Run the user's program as `wrap` would, and judge what it loaded and what was measured."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cushim.doctor.loads import logging_variables, read_loads, shell_descriptors_taken
from cushim.doctor.model import Command, Finding, Loaded, Loader, note, problem
from cushim.doctor.trial import proxy_findings, read_measured, trial_environment
from cushim.launch.child import run_program
from cushim.launch.choice import Choice
from cushim.launch.environment import given_environment
from cushim.launch.job_folder import job_folder
from cushim.launch.milestones import why_no_recording

# Enough to show that measuring works, however long the program runs.
_STOP = "launch:100"
_NO_DRIVER_LOADED = (
    "No process of the command was seen to load a CUDA driver. If it does use the GPU, it cleared "
    "its environment, or ran in a container or on another host. Put cushim directly before the "
    "program that uses CUDA."
)


def examine_command(
    words: Sequence[str], choice: Choice, driver: Path | None
) -> tuple[Command, list[Finding]]:
    with job_folder() as folder, shell_descriptors_taken():
        variables = trial_environment(choice, driver, folder, _STOP) if driver else None
        status = _run(words, (variables or given_environment()) | logging_variables(folder))
        command = Command(
            status=status, processes=read_loads(folder), measured=read_measured(folder)
        )
        findings = list(_judge(command, folder, wrapped=driver is not None))
    if status:
        ending = f"status {status}" if status > 0 else f"signal {-status}"
        text = f"The command ended with {ending}, perhaps before it had loaded everything."
        findings.append(note("command-status", text))
    return command, findings


def _run(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """With its stdout on our stderr, since ours is for the diagnosis."""
    stdout = os.dup(1)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        os.dup2(2, 1)
        return run_program(words, environment, (), lambda _: None)
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        # A Ctrl-C that is still pending was meant for the program.
        while signal.sigtimedwait({signal.SIGINT, signal.SIGTERM}, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _judge(command: Command, folder: Path, *, wrapped: bool) -> Iterator[Finding]:
    drivers = [
        (process, loaded)
        for process in command["processes"]
        if (loaded := [each for each in process["libraries"] if each["kind"] == "libcuda"])
    ]
    bypasses = [
        (process, loaded[0])
        for process, loaded in drivers
        if not any(each["proxy"] for each in loaded)
    ]
    for process, library in bypasses:
        if wrapped:
            yield _bypass(process, library)
        else:
            text = f"The command found the driver {library['path']}. Set CUSHIM_REAL_LIBCUDA to it."
            yield note("command-driver", text)
    if not drivers:
        yield problem("command-no-cuda", _NO_DRIVER_LOADED)
    elif wrapped and not bypasses and not command["measured"]:
        yield problem("command-no-recording", f"In the command, {why_no_recording(folder)}")
    for measured in command["measured"]:
        for finding in proxy_findings(measured):
            yield Finding(
                level=finding["level"],
                code=f"command-{finding['code']}",
                text=f"In the command: {finding['text']}",
            )
        if measured["kernels_with_no_call"] and measured["complete"]:
            text = (
                "Some of the command's kernels have no call: calls may have gone round the proxy."
            )
            yield note("command-bypass", text)
    if not any(each["kernels"] or each["warnings"] for each in command["measured"]):
        yield from _why_no_kernel(command)


def _why_no_kernel(command: Command) -> Iterator[Finding]:
    if any(each["launches"] or not each["complete"] for each in command["measured"]):
        text = (
            "The command launched work, but no kernel was timed: it died first, or its CUPTI does "
            "not answer. Let it run for a second after its first launch, or try another CUPTI."
        )
        yield problem("command-no-kernel", text)
    elif command["measured"]:
        text = "The command made a context, but launched no kernel. Try one that does GPU work."
        yield note("command-no-kernel", text)


def _bypass(process: Loader, library: Loaded) -> Finding:
    asker = library["asked_by"] or process["program"] or "the program"
    if "/" in (library["asked_as"] or ""):
        cause = (
            f"{asker} asked for it by its path, or LD_PRELOAD names it. Have it ask for plain "
            "libcuda.so.1."
        )
    else:
        cause = (
            f"{asker} has a DT_RPATH that leads there, or LD_LIBRARY_PATH was replaced on the way. "
            "Link with --enable-new-dtags, or add to the end of LD_LIBRARY_PATH."
        )
    text = f"The command loaded {library['path']} without the proxy, and is not measured: {cause}"
    return problem("command-bypass", text)
