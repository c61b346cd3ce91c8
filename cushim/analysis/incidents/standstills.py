"""The steps in which a process stood still, and at what."""

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.incidents.model import Standstill
from cushim.analysis.ledger.ledger import whole_ledger
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.steps.figures import TimedSteps, timed_steps
from cushim.analysis.steps.slow import longest_stall
from cushim.analysis.steps.steady import comparable_steps
from cushim.analysis.steps.verdict import names_optimizer
from cushim.recording.format import Layer
from cushim.recording.tables import Recording

# Checkpoints and late batches take a few seconds. A standstill is longer than those, and much
# longer than a usual step.
_SHORTEST_NS = 10 * 10**9
_USUAL_STEPS = 10
_MAX_STANDSTILLS = 8


def standstills(basis: Basis) -> list[Standstill]:
    """The longest ones, in order of time."""
    recording, timed = basis.recording, basis.result(timed_steps)
    if timed is None or timed.time_ns.max() < _SHORTEST_NS:
        return []
    if basis.result(whole_ledger).impossible_windows:
        return []
    steps = comparable_steps(recording, timed.steps, timed.time_ns)
    usual = int(np.median(timed.time_ns[steps]))
    shortest = max(_SHORTEST_NS, _USUAL_STEPS * usual)
    slow = steps[timed.time_ns[steps] >= shortest]
    longest = np.sort(slow[np.argsort(-timed.time_ns[slow])[:_MAX_STANDSTILLS]])
    found = (_standstill(recording, timed, step, usual) for step in longest.tolist())
    return [each for each in found if each["duration_ns"] >= shortest]


def _standstill(recording: Recording, timed: TimedSteps, step: int, usual: int) -> Standstill:
    steps, calls, kernels = timed.steps, recording.calls, recording.kernels
    start, end = int(steps.start_ns[step]), int(steps.end_ns[step])
    in_step = (calls.start >= start) & (calls.start < end)
    # NO_CALL is -1, and lands in the spare last element.
    own = np.flatnonzero(np.append(in_step, False)[kernels.call])
    longest = own[kernels.duration[own].argmax()] if len(own) else None
    mangled = in_call = after_call = None
    if longest is not None and 2 * kernels.duration[longest] > timed.time_ns[step]:
        mangled = recording.names[recording.shapes.name[kernels.shape[longest]]]
        duration = int(kernels.duration[longest])
    else:
        in_driver = np.array([each.layer == Layer.DRIVER for each in recording.entry_points])
        rows = np.flatnonzero(in_step & in_driver[calls.entry])
        if steps.began_late[step]:
            earlier = np.flatnonzero((calls.start < start) & in_driver[calls.entry])
            rows = np.append(rows, earlier[calls.start[earlier].argmax()])
        duration, in_call, after_call = longest_stall(
            recording, rows[np.argsort(calls.start[rows])], end
        )
    names = np.unique(recording.shapes.name[kernels.shape[own]])
    window = recording.windows[steps.window[step]]
    return Standstill(
        step=step + 1,
        step_in_loop=int(steps.in_loop[step]) or None,
        wall_ns=window.wall_ns + int(timed.done_ns[step] - timed.time_ns[step]) - window.open_ns,
        duration_ns=duration,
        usual_ns=usual,
        kernel=mangled and kernel_name(mangled),
        mangled=mangled,
        in_call=in_call,
        after_call=after_call,
        trains=any(names_optimizer(recording.names[name]) for name in names.tolist()),
    )
