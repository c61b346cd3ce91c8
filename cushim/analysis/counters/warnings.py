"""Say where counter samples are missing, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from cushim.analysis.counters.attribution import attribute
from cushim.analysis.counters.figures import gives_figures, window_spans
from cushim.analysis.ledger.header import proxy_warnings
from cushim.analysis.ledger.ledger import Ledger
from cushim.recording.counters import Counters, counters_of, sampled_devices
from cushim.text import counted, duration, percent

# The samples at a window's two edges never count, so a healthy run covers a little less than all.
_HEALTHY_COVERAGE = 0.9
# In a window shorter than this many samples, those edges alone explain what is not covered.
_SAMPLES_IN_A_SHORT_WINDOW = 20
_LATER = "It needs about a second from a GPU's first context, so start the window later"


@dataclass
class _Coverage:
    """How much of the windows' time one GPU's samples cover."""

    share: float = 0.0
    samples: float = 0.0
    first_ns: int | None = None


def counter_warnings(ledger: Ledger) -> Iterator[str]:
    recording = ledger.empty
    if not recording.measures("counters") or not recording.windows:
        return
    explained = any(warning["code"] == "counters" for warning in proxy_warnings(recording))
    sampled = {each.device: each for each in counters_of(recording)}
    unready = [f" for GPU {device}" for device in ledger.devices if device not in sampled]
    if not explained and (unready or not sampled):
        yield (
            f"no counters{unready[0] if unready else ''}: the sampler was not ready before the "
            f"last window closed. {_LATER}"
        )
    time_ns, coverages = _coverages(ledger)
    for device, counters in sampled.items():
        if counters.lost:
            yield (
                f"{counted(counters.lost, 'counter sample')} of GPU {device} lost: "
                "lower --sample-rate, or raise --max-size if that was reached"
            )
        own = coverages[device]
        if time_ns and (own.share < _HEALTHY_COVERAGE or not gives_figures(own.share, own.samples)):
            cause = "" if explained or counters.lost else _why(ledger, counters, own, time_ns)
            yield (
                f"counter samples of GPU {device} cover {percent(own.share)} of "
                f"the windows' {duration(time_ns)}{cause}"
            )


def _coverages(ledger: Ledger) -> tuple[int, dict[int, _Coverage]]:
    """The windows' time, and each GPU's coverage of it."""
    spans = window_spans(ledger.empty, ledger.windows).under_one_label()
    time_ns = int((spans.ends - spans.starts).sum())
    coverages = {device: _Coverage() for device in sampled_devices(ledger.empty)}
    for slab in ledger.slabs.samples() if time_ns else ():
        for counters in counters_of(slab):
            start, no_values = counters.start, counters.values[:, :0]
            found = attribute(
                start, start + counters.duration, no_values, spans, 1, exclusive=False
            )
            own = coverages[counters.device]
            own.share += float(found.covered[0] / found.time[0])
            own.samples += float(found.samples[0])
            if own.first_ns is None and len(counters):
                own.first_ns = int(start[0])
    return time_ns, coverages


def _why(ledger: Ledger, counters: Counters, coverage: _Coverage, time_ns: int) -> str:
    if time_ns / len(ledger.windows) < _SAMPLES_IN_A_SHORT_WINDOW * 1e9 / max(counters.rate, 1):
        return ": raise --sample-rate, or make the windows longer"
    if coverage.first_ns is None:
        return ": the sampler sent none. `cushim metrics` runs it alone"
    late = coverage.first_ns - ledger.windows[0]["start_ns"]
    if late > (1 - coverage.share) * time_ns / 2:
        return f": the sampler was ready only {duration(late)} after the first opened. {_LATER}"
    return ""
