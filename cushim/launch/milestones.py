"""The milestones that a job's processes noted: where they record, or else why they do not."""

import os
from contextlib import suppress
from pathlib import Path

from cushim.text import runs

NO_DRIVER = (
    "there is no CUDA driver (libcuda.so.1) on this machine's library path, so the program runs "
    "unmeasured. If there is one, set CUSHIM_REAL_LIBCUDA to it; `cushim doctor` looks further."
)

# The furthest that any process came, first.
_REASONS = {
    "recording": "a recording was begun, but could not be written or has been deleted",
    "other-rank": "no process that used CUDA had one of the ranks in --ranks",
    "warned": "see the message above",
    "initialised": (
        "the program initialised CUDA, but made no context and gave the GPU no work. If it did, "
        "its calls may have gone round the proxy"
    ),
    "init-failed": "CUDA failed to initialise in the program. `cushim doctor` can say why",
    "loaded": (
        "the program loaded the driver's proxy, but never initialised CUDA through it. If it "
        "used the GPU, its calls may have gone round the proxy"
    ),
}
_NEVER_LOADED = (
    "the program never loaded the driver's proxy. If it used the GPU, its calls may have gone "
    "round the proxy: by a full path to the driver, a replaced LD_LIBRARY_PATH, or a "
    "container. `cushim doctor -- COMMAND` shows what it loads"
)


def _details(folder: Path, milestone: str) -> list[str]:
    with suppress(OSError):
        return os.fsdecode((folder / milestone).read_bytes()).split("\0")[:-1]
    return []


def noted_outputs(folder: Path, job: str) -> list[Path]:
    """The folders in which the job's processes began recordings."""
    pairs = (detail.partition(" ") for detail in _details(folder, "recording"))
    return sorted({Path(output) for its_job, _, output in pairs if its_job == job})


def note_nested(folder: Path) -> None:
    """Tell the job in whose folder this is that another has begun inside it."""
    with suppress(OSError):
        (folder / "nested").touch()


def has_nested_job(folder: Path, job: str) -> bool:
    """A `cushim-run` inside the job has a name of its own, but no folder."""
    jobs = {detail.partition(" ")[0] for detail in _details(folder, "recording")}
    return (folder / "nested").exists() or bool(jobs - {job, ""})


def _ranks_seen(folder: Path) -> str:
    ranks = {int(each) for each in _details(folder, "other-rank") if each.lstrip("-").isdigit()}
    had = f". They had {runs(ranks - {-1})}" if ranks - {-1} else ""
    return had + (". A process with no rank counts as rank 0" if -1 in ranks else "")


def has_firm_reason(folder: Path) -> bool:
    """Whether some process was kept from recording, whatever became of the others."""
    return any((folder / name).exists() for name in ("other-rank", "init-failed"))


def why_no_recording(folder: Path) -> str:
    name = next((name for name in _REASONS if (folder / name).exists()), None)
    reason = _REASONS[name] if name else _NEVER_LOADED
    more = _ranks_seen(folder) if name == "other-rank" else ""
    return f"no window opened and nothing was recorded: {reason}{more}."
