"""Words for the faults and standstills that watching did not report."""

from cushim.analysis.incidents.model import ProcessIncident, Standstill
from cushim.analysis.names.shorten import shorten, without_signature
from cushim.text import duration

_NAME_WIDTH = 80
# These are the errors that shim/dispatch/gpu.c warns of.
_ERRORS = {
    214: "Uncorrectable ECC error",
    220: "Uncorrectable NVLink error",
    226: "Contained error",
    700: "Illegal address",
    702: "Kernel timeout",
    710: "Device-side assert",
    714: "Stack error",
    715: "Illegal instruction",
    716: "Misaligned address",
    717: "Invalid address space",
    718: "Invalid program counter",
    719: "Failed launch",
    721: "Tensor memory leak",
}
_HARDWARE = "This is a fault of the GPU's hardware, and not of the program."
_CAUSES = {
    214: _HARDWARE,
    220: _HARDWARE,
    226: "This is a bad access to a peer GPU's memory, or a fault of the hardware.",
}
_NO_KERNEL = (
    "The recording does not show which kernel failed, since CUDA reports that at a later call. "
    "With CUDA_LAUNCH_BLOCKING=1, the error comes at the kernel's own launch, and `cushim watch` "
    "finds it without that."
)


def of_error(code: int) -> ProcessIncident:
    return ProcessIncident(
        kind="fault",
        title=f"{_ERRORS.get(code, 'GPU fault')} (error {code})",
        text=_CAUSES.get(code, _NO_KERNEL),
        kernel=None,
        candidates=[],
        line=None,
        step=None,
        wall_ns=None,
        duration_ns=None,
        resumed=False,
        error=code,
        heard=None,
        suspects=[],
        complete=False,
        stacks=[],
    )


def of_standstill(still: Standstill, whose: str) -> ProcessIncident:
    step, length = still["step_in_loop"] or still["step"], duration(still["duration_ns"])
    if still["kernel"]:
        text = f"The kernel {short(still['kernel'])}{whose} ran for {length}."
    elif still["in_call"]:
        text = f"The host{whose} spent {length} in one {still['in_call']}."
    else:
        text = f"The host{whose} launched nothing for {length}, after a {still['after_call']}."
    return ProcessIncident(
        kind="hang" if still["kernel"] else "stall",
        title=f"{'Hang' if still['kernel'] else 'Stall'} of {length} in step {step:,}",
        text=f"{text} A usual step takes {duration(still['usual_ns'])}.",
        kernel=still["kernel"],
        candidates=[still["kernel"]] if still["kernel"] else [],
        line=None,
        step=step,
        wall_ns=still["wall_ns"],
        duration_ns=still["duration_ns"],
        resumed=True,
        error=None,
        heard=None,
        suspects=[],
        complete=True,
        stacks=[],
    )


def short(name: str) -> str:
    return shorten([without_signature(name)], _NAME_WIDTH)[0]
