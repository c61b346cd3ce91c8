"""Put a question to the probe, under a deadline."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cushim.errors import UsageError
from cushim.launch.environment import given_environment
from cushim.launch.job_folder import job_folder

_PROBE = Path(__file__).with_name("probe.py")
_DEADLINE = "CUSHIM_DOCTOR_TIMEOUT"
_LONGEST_WAIT = 3600
# A process that is stuck inside the kernel's driver does not die of SIGKILL.
_KILL_WAIT = 2


def deadline() -> float:
    """In seconds. Many GPUs without persistence mode take tens of them to initialise."""
    given = os.environ.get(_DEADLINE) or "60"
    with suppress(ValueError):
        if 0 < (seconds := float(given)) <= _LONGEST_WAIT:
            return seconds
    raise UsageError(
        f"{_DEADLINE}={given} is not a time. Give seconds, up to {_LONGEST_WAIT}, or unset it."
    )


def ask(*question: object, environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Whatever the probe told. Unless all went well, "failure" says what did not."""
    with job_folder() as folder:
        answers = folder / "answers"
        answers.touch()
        probe = subprocess.Popen(
            [sys.executable, "-I", "-S", _PROBE, answers, *map(str, question)],
            env=given_environment() if environment is None else environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        status = _finish(probe)
        facts: dict[str, Any] = {"step": "Python's start"}
        for line in answers.read_text().splitlines():
            with suppress(ValueError):
                facts |= json.loads(line)
    step = facts["step"]
    if status is None:
        facts.setdefault("failure", f"{step} did not return within {deadline():g} s")
    elif status < 0:
        facts.setdefault("failure", f"{step} crashed ({signal.strsignal(-status)})")
    elif status or step != "exit":
        facts.setdefault("failure", f"{step} ended the process with status {status}")
    return facts


def _finish(probe: "subprocess.Popen[bytes]") -> int | None:
    try:
        return probe.wait(deadline())
    except subprocess.TimeoutExpired:
        return None
    finally:
        probe.kill()
        with suppress(subprocess.TimeoutExpired):
            probe.wait(_KILL_WAIT)
