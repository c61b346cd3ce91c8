"""Whether measuring can work on this machine, and if not, why."""

from collections.abc import Iterator, Sequence

from cushim.doctor.ask import deadline
from cushim.doctor.command import examine_command
from cushim.doctor.driver import counter_permission, examine_driver
from cushim.doctor.libraries import NEEDS_NEWER_DRIVER, survey_libraries
from cushim.doctor.model import DIAGNOSIS_FORMAT, Diagnosis, Finding, note, problem
from cushim.doctor.trial import run_trial
from cushim.errors import UsageError
from cushim.launch.choice import choose_proxies, find_driver, overridden
from cushim.launch.core import misspelt_variables
from cushim.launch.settings import read_settings

_NO_DRIVER = (
    "There is no CUDA driver (libcuda.so.1) on the library path. Install NVIDIA's driver; a "
    "container needs `--gpus all`, and on a cluster only the compute nodes may have one."
)
_COUNTERS_CURE = (
    "Only `--measure counters` needs them (ERR_NVGPUCTRPERM). Run with CAP_SYS_ADMIN, or have the "
    "module nvidia loaded with NVreg_RestrictProfilingToAdminUsers=0."
)


def diagnose(command: Sequence[str]) -> Diagnosis:
    deadline()
    choice = choose_proxies(None)
    result = Diagnosis(
        format=DIAGNOSIS_FORMAT,
        ok=False,
        proxies=choice.describe(with_runtimes=False),
        driver=None,
        gpus=[],
        libraries=[],
        counters=counter_permission(),
        trial=None,
        command=None,
        findings=list(_bad_variables()),
    )
    findings = result["findings"]
    driver = cuda = None
    try:
        if not (driver := find_driver(command[0] if command else None)):
            findings.append(problem("no-driver", _NO_DRIVER))
    except UsageError as error:
        findings.append(problem("variable", str(error)))
    if driver:
        result["driver"], cuda, result["gpus"], faults = examine_driver(driver)
        if not faults:
            result["trial"], faults = run_trial(choice, driver)
        findings += faults
    result["libraries"] = survey_libraries(driver, cuda, result["gpus"], choice.proxies.core)
    if command:
        examined, faults = examine_command(command, choice, driver)
        result["command"] = examined
        if any(each["kernels"] for each in examined["measured"]):
            _excuse_cupti(findings)
        findings += faults
    findings += list(_notes(result))
    # The ranks of a job tend to share their troubles.
    result["findings"] = list({each["text"]: each for each in findings}.values())
    result["ok"] = all(each["level"] == "note" for each in findings)
    return result


def _bad_variables() -> Iterator[Finding]:
    if misspelt := misspelt_variables():
        yield note("misspelt", misspelt)
    try:
        read_settings([])
        overridden("CUSHIM_REAL_LIBCUDART")
    except UsageError as error:
        yield problem("variable", str(error))


def _excuse_cupti(findings: list[Finding]) -> None:
    for finding in findings:
        if finding["code"] == "cupti":
            finding["level"] = "note"
            finding["text"] = f"For programs that bring no CUPTI of their own: {finding['text']}"


def _notes(result: Diagnosis) -> Iterator[Finding]:
    troubles = {each["code"] for each in result["findings"]}
    for kind, variable, needed in (
        ("libcuda", "CUSHIM_REAL_LIBCUDA", not result["gpus"] and "no-gpu" not in troubles),
        ("libcupti", "CUSHIM_CUPTI", "cupti" in troubles),
    ):
        spare = [
            each["path"]
            for each in result["libraries"]
            if each["kind"] == kind and not each["chosen"] and not each["unfit"]
        ]
        if needed and spare:
            yield note(f"other-{kind}", f"Another {kind} is at hand. Try {variable}={spare[0]}")
    for each in result["libraries"]:
        too_new = result["gpus"] and (each["unfit"] or "").startswith(NEEDS_NEWER_DRIVER)
        if each["kind"] == "libcudart" and each["chosen"] and too_new:
            text = (
                f"{each['path']} {each['unfit']}. A program that uses it fails with error 35, "
                "with or without cushim. Update the driver, or use a build for its CUDA."
            )
            yield note("runtime", text)
    if result["counters"]["permitted"] is False:
        yield note("counters", f"Hardware counters are not permitted. {_COUNTERS_CURE}")
