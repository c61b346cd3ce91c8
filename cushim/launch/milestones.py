"""Why a wrapped job left no recording, from the milestones that its processes noted."""

from pathlib import Path

NO_DRIVER = (
    "there is no CUDA driver (libcuda.so.1) on this machine's library path, so the program runs "
    "unmeasured. If there is one, set CUSHIM_REAL_LIBCUDA to it; `cushim doctor` looks further."
)

# The furthest that any process came, first.
_REASONS = {
    "warned": "see the message above",
    "other-rank": "no process that used CUDA had one of the ranks in --ranks",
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


def why_no_recording(folder: Path) -> str:
    reason = next((text for name, text in _REASONS.items() if (folder / name).exists()), None)
    return f"no window opened and nothing was recorded: {reason or _NEVER_LOADED}."
