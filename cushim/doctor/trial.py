"""Measure a tiny kernel the way `wrap` would, and judge the recording."""

from collections.abc import Iterator
from pathlib import Path

from cushim.doctor.ask import ask
from cushim.doctor.driver import driver_problem
from cushim.doctor.model import Finding, Measured, note, problem
from cushim.launch.choice import DRIVER, Choice
from cushim.launch.environment import measuring_environment
from cushim.launch.job_folder import job_folder
from cushim.launch.settings import Settings
from cushim.recording.events import number
from cushim.recording.find import find
from cushim.recording.format import SUFFIX
from cushim.recording.read import read
from cushim.recording.tables import NO_CALL, Recording

_RECORDINGS = "recordings"
_OTHER_CUPTI = (
    "Set CUSHIM_CUPTI to another libcupti.so, best of the driver's CUDA version, or of 12 for a "
    "GPU before Turing."
)
# The proxy's warnings that leave a recording without GPU times, or without some calls.
_GRAVE = {"cupti", "other-client", "bypass", "write", "thread", DRIVER}
# The proxy's own cure for these is to run this command.
_POINTERS = (
    "`cushim doctor` checks whether CUPTI and the driver fit together.",
    "; see `cushim doctor`.",
)


def trial_environment(choice: Choice, driver: Path, folder: Path, stop: str) -> dict[str, str]:
    """That of `wrap`, whatever options the user's variables hold."""
    output = str(folder / _RECORDINGS).replace("%", "%%")
    settings = Settings({"CUSHIM_OUTPUT": output, "CUSHIM_STOP": stop})
    return measuring_environment(settings, choice, driver, folder)


def read_measured(folder: Path) -> list[Measured]:
    files = sorted((folder / _RECORDINGS).glob(f"*{SUFFIX}"))
    return [_summarise(read(source)) for source in find(files).sources] if files else []


def _summarise(recording: Recording) -> Measured:
    kernels = recording.kernels
    attached = [event.get("path") for event in recording.events_of("attach")]
    return Measured(
        pid=number(recording.process, "pid"),
        kernels=len(kernels.call),
        kernels_with_no_call=int(((kernels.call == NO_CALL) & (kernels.graph == 0)).sum()),
        gpu_ns=int(kernels.duration.sum()),
        launches=sum(window.launches or 0 for window in recording.windows),
        complete=recording.complete,
        cupti=attached[0] if attached else None,
        warnings={
            event.get("code", ""): event.get("text", "") for event in recording.events_of("warning")
        },
    )


def proxy_findings(measured: Measured) -> Iterator[Finding]:
    for code, text in measured["warnings"].items():
        for pointer in _POINTERS:
            if text.endswith(pointer):
                text = f"{text.removesuffix(pointer).rstrip('. ')}. {_OTHER_CUPTI}"
        yield (problem if code in _GRAVE else note)(code, text)


def run_trial(choice: Choice, driver: Path) -> tuple[Measured | None, list[Finding]]:
    with job_folder() as folder:
        facts = ask("kernel", DRIVER, environment=trial_environment(choice, driver, folder, "exit"))
        measured = next(iter(read_measured(folder)), None)
    findings = list(proxy_findings(measured)) if measured else []
    if "failure" in facts:
        findings.append(_blame(driver, facts["failure"]))
    elif not measured:
        text = (
            "The test kernel ran, but nothing was recorded. Check that TMPDIR has room, and that "
            "neither LD_PRELOAD nor Python's DT_RPATH leads to a libcuda.so.1 before the proxy."
        )
        findings.append(problem("no-recording", text))
    elif not any(finding["level"] == "problem" for finding in findings):
        if not measured["complete"]:
            text = f"CUPTI did not hand over its records in time. {_OTHER_CUPTI}"
            findings.append(problem("cupti", text))
        elif measured["kernels"] != 1 or measured["kernels_with_no_call"]:
            text = f"The test kernel ran, but CUPTI gave no record that matches it. {_OTHER_CUPTI}"
            findings.append(problem("cupti", text))
    return measured, findings


def _blame(driver: Path, failure: str) -> Finding:
    bare = ask("kernel", driver)
    if "failure" in bare:
        return driver_problem(driver, bare)
    text = f"The test kernel runs by itself, but when it was measured, {failure}. {_OTHER_CUPTI}"
    return problem("cupti", text)
