"""The targets. Each turns the results into its figure and its verdict."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

from paired import (
    MET,
    MISSED,
    UNDECIDED,
    UNMEASURED,
    Estimate,
    Round,
    added,
    added_in_groups,
    at_most,
    baseline,
    beyond,
    like_bare,
    median_of,
    share,
    worst,
)

Results = dict[str, Any]
Finding = tuple[str, str]
WORKS = {
    "one_thread": "empty launches, 1 thread",
    "eight_threads": "empty launches, 8 threads",
    "small_step": "small step",
    "generation": "generation",
    "graph_replay": "graph replay",
    "full_step": "full-size step",
}
NAMES = {"recording": "cushim", "torch": "torch.profiler", "bare_again": "noise"}
PEERS = ("torch", "nsys")
MB = 1e6


class Unmeasured(Exception):
    pass


def _need(found: Any, *keys: str) -> Any:
    for key in keys:
        if found.get(key) in (None, []):
            raise Unmeasured
        found = found[key]
    return found


def _holds(condition: bool) -> str:
    return MET if condition else MISSED


def _rounds(results: Results, work: str, *names: str) -> list[Round]:
    """A tool that did not record every kernel has no time worth comparing."""
    if set(names) & set(discredited(results)):
        raise Unmeasured
    needed = {"bare", "bare_again", *names}
    rounds = [each for each in _need(results, "turns", "rounds", work) if needed <= set(each)]
    if not rounds:
        raise Unmeasured
    return rounds


def discredited(results: Results) -> dict[str, str]:
    """The contenders that did not do what their name says, and why."""
    recorded = results.get("turns", {}).get("recorded", {})
    expected = recorded.get("floor", {}).get("kernels")
    faults = {}
    for name, each in recorded.items():
        kernels = each.get("kernels")
        compared = name in ("recording", "floor_callbacks", *PEERS)
        if compared and None not in (kernels, expected) and kernels != expected:
            faults[name] = f"it recorded {kernels:,} kernels, and the floor {expected:,}"
        elif name in ("floor", "after", "counters") and not kernels:
            faults[name] = "it recorded no kernel"
        elif name == "counters" and not each.get("counters"):
            faults[name] = "it recorded no counters"
        elif name in ("idle", "armed") and not each["proxy"]:
            faults[name] = "the proxy was not loaded"
        elif name == "nsys" and not each["nsys"]:
            faults[name] = "nsys was not in the process"
    return faults


def impostors(part: dict[str, Any]) -> dict[str, str]:
    """The same for a part that runs groups of processes."""
    faults = {}
    for each in part.get("processes", []):
        name = each["name"]
        if each["proxy"] == (name in ("bare", "floor")):
            faults[name] = f"the proxy was {'' if each['proxy'] else 'not '}loaded"
        elif name not in ("bare", "idle", "armed") and not each.get("kernels"):
            faults[name] = "it recorded no kernel"
    return faults


def _percents(rounds: list[Round], *names: str) -> str:
    return "; ".join(
        f"{NAMES.get(name, name)} {added(rounds, name).text('+.1f', '%')}"
        for name in (*names, "bare_again")
    )


def _noise(rounds: list[Round]) -> float:
    return added(rounds, "bare_again").value


def _added_ns(results: Results, case: str) -> Estimate:
    return median_of(each["proxy"] - each["bare"] for each in _need(results, "calls", case))


def per_call(case: str, limit: float, results: Results) -> Finding:
    cost = _added_ns(results, case)
    return cost.text(".1f" if limit <= 10 else ".0f", "ns"), at_most(cost, limit)


def recorded_call(results: Results) -> Finding:
    text, verdict = per_call("calls", 40, results)
    floor = _added_ns(results, "counter").value
    return f"{text}; reading the processor's counter twice {floor:.0f} ns", verdict


def against_floor(work: str, results: Results) -> Finding:
    rounds = _rounds(results, work, "recording", "floor")
    # A unit is a thousand launches.
    ours, floor = (
        median_of((each[name] - baseline(each)) / 1e6 for each in rounds).text(".2f", "us")
        for name in ("recording", "floor")
    )
    bare = statistics.median(map(baseline, rounds)) / 1e6
    verdict = at_most(beyond(rounds, "recording", 1.1, "floor"), 0, _noise(rounds))
    return f"per launch: cushim {ours}; floor {floor}; bare {bare:.2f} us", verdict


def against_peers(work: str, factor: float, results: Results) -> Finding:
    rounds = _rounds(results, work, "recording")
    peers = [name for name in PEERS if name in rounds[0] and name not in discredited(results)]
    verdicts = [
        at_most(beyond(rounds, "recording", factor, name), 0, _noise(rounds))
        if name in peers
        else UNMEASURED
        for name in PEERS
    ]
    floor = ["floor"] if "floor" in rounds[0] else []
    return _percents(rounds, "recording", *floor, *peers), worst(verdicts)


def half_of_peers(results: Results) -> Finding:
    rounds = _rounds(results, "small_step", "recording", "floor", *PEERS)
    ours, floor, *peers = (added(rounds, name).value for name in ("recording", "floor", *PEERS))
    text = f"cushim adds {ours / min(peers):.2f} of it, and the floor {floor / min(peers):.2f}"
    return text, against_peers("small_step", 0.5, results)[1]


def gpu_bound(name: str, limit: float, results: Results) -> Finding:
    rounds = _rounds(results, "full_step", name)
    beside = [each for each in ("floor", *PEERS) if name == "recording" and each in rounds[0]]
    return _percents(rounds, name, *beside), at_most(added(rounds, name), limit, _noise(rounds))


def _credited(results: Results, part: str, key: str) -> Any:
    if not _need(results, part, "processes") or impostors(results[part]):
        raise Unmeasured
    return _need(results, part, key)


def after_window(results: Results) -> Finding:
    costs = {
        work: added_in_groups(groups, "wrapped")
        for work, groups in _credited(results, "outside", "after").items()
    }
    text = "; ".join(f"{WORKS[work]} {cost.text('+.1f', '%')}" for work, cost in costs.items())
    return text, worst(map(like_bare, costs.values()))


def full_step_after_window(results: Results) -> Finding:
    """A GPU holds too few of these for groups, so it is one process against the two bare ones."""
    rounds = _rounds(results, "full_step", "after")
    noise = added(rounds, "bare_again")
    verdict = like_bare(added(rounds, "after"), max(abs(noise.low), abs(noise.high)))
    return _percents(rounds, "after"), verdict


def _pause(times: list[int], phase: str) -> float:
    """In ms: how much longer than usual a window's first unit was, or the worst after it."""
    return ((max(times) if phase == "after" else times[0]) - statistics.median(times)) / 1e6


def _pauses(results: Results, phase: str) -> list[float]:
    if not _need(results, "windows", "kernels"):
        raise Unmeasured
    return [_pause(each[phase], phase) for each in _need(results, "windows", "series")]


def _listed(values: list[float], form: str) -> str:
    return ", ".join(format(value, form) for value in values)


def pause(phase: str, results: Results) -> Finding:
    pauses, series = _pauses(results, phase), results["windows"]["series"]
    first, later = (
        [pause for pause, each in zip(pauses, series, strict=True) if each["first"] == wanted]
        for wanted in (True, False)
    )
    floor = [_pause(times, "in") for times in results["windows"]["floor"]]
    lengths = [each["seconds"] for each in series if not each["first"]]
    text = (
        f"a process's first: {_listed(first, '.0f')} ms"
        + (f" (floor {_listed(floor, '.0f')})" if phase == "in" else "")
        + f"; later ones of {_listed(lengths, 'g')} s: {_listed(later, '.0f')} ms"
    )
    return text, _holds(max(pauses) <= 50)


def always_on(results: Results) -> Finding:
    """Half a percent is below the noise of a timed run, so it is added up from its parts."""
    rounds = _rounds(results, "small_step", "recording")
    samples = _need(_credited(results, "profiles", "samples"), "small_step", "between")
    between = [each * 59 / 60 for each in share(samples.get("cushim", 0), sum(samples.values()))]
    window = [each / 60 for each in added(rounds, "recording")]
    pauses = sum(statistics.median(_pauses(results, phase)) for phase in ("in", "after")) / 600
    total = Estimate(*(sum(parts) + pauses for parts in zip(window, between, strict=True)))
    text = (
        f"computed, not timed: {total.text('.2f', '%')} = {window[0]:.2f} for the window + "
        f"{pauses:.2f} for its pauses + {between[0]:.2f} in between"
    )
    return text, at_most(total, 0.5)


def memory(results: Results) -> Finding:
    ours, bare, floor = (_need(results, "memory", name) for name in ("recording", "bare", "floor"))
    resident, half = _need(ours, "resident"), len(ours["resident"]) // 2
    extra, cupti = (
        max(_need(each, "resident")) - max(_need(bare, "resident")) for each in (ours, floor)
    )
    growth = max(resident[half:]) - max(resident[: half or 1])
    lost = ours["launches"] - ours["kernels"] if "kernels" in ours else None
    text = (
        f"cushim and CUPTI together {extra / MB:.0f} MB; floor {cupti / MB:.0f} MB; "
        f"{growth / MB:+.1f} MB in the second half of {ours['launches']:,} launches; "
        + ("losses not counted" if lost is None else f"{lost} lost")
    )
    verdict = _holds(extra - cupti <= 64 * MB and growth <= 4 * MB and not lost)
    whole = ours["launches"] >= 10**7 and lost is not None
    return text, worst([verdict, MET if whole else UNDECIDED])


def _million(results: Results, key: str) -> tuple[float, float | None, int]:
    """cushim's figure, torch.profiler's if it kept every kernel too, and the kernels."""
    ours, theirs = _need(results, "million", "recording"), results["million"].get("torch", {})
    if _need(ours, "kernels") != ours["launches"]:
        raise Unmeasured
    whole = theirs.get("kernels") == ours["kernels"]
    return ours[key], theirs[key] if whole else None, ours["kernels"]


def disk(results: Results) -> Finding:
    ours, theirs, kernels = _million(results, "bytes")
    text, verdict = f"{ours / kernels:.1f} bytes", _holds(ours <= 64 * kernels)
    if theirs is None:
        return f"{text}; no figure for torch.profiler", worst([verdict, UNMEASURED])
    text += f"; torch.profiler {theirs / kernels:.0f} bytes"
    return text, worst([verdict, _holds(10 * ours <= theirs)])


def summary(results: Results) -> Finding:
    _, theirs, kernels = _million(results, "seconds")
    waits = [each["seconds"] for each in _need(results, "million", "waits")]
    leaving = statistics.median(each["exit_seconds"] for each in results["million"]["waits"])
    ours = Estimate(statistics.median(waits), min(waits), max(waits))
    text = f"{_listed(waits, '.1f')} s for {kernels:,} kernels, {leaving:.1f} s of it in the exit"
    verdict = worst([at_most(ours, 2), MET if kernels >= 10**6 else UNDECIDED])
    if theirs is None:
        return f"{text}; no figure for torch.profiler", worst([verdict, UNMEASURED])
    return f"{text}; torch.profiler {theirs:.0f} s", worst([verdict, at_most(ours, theirs / 10)])


TARGETS: list[tuple[str, str, Callable[[Results], Finding]]] = [
    ("Idle, per call", "2 ns", partial(per_call, "idle", 2)),
    *(
        (f"Armed with `{kind}:`, per launch, {threads}", "10 ns", partial(per_call, case, 10))
        for kind in ("launch", "kernel")
        for threads, case in (("1 thread", f"{kind}_1"), ("8 threads", f"{kind}_8"))
    ),
    ("`--measure calls`, per call", "40 ns", recorded_call),
    *(
        (f"Recording, {WORKS[work]}", "1.1 times the floor's", partial(against_floor, work))
        for work in ("one_thread", "eight_threads")
    ),
    *(
        (f"Recording, {WORKS[work]}", "below both peers", partial(against_peers, work, 1))
        for work in WORKS
        if work != "full_step"
    ),
    ("Recording, small step", "half the cheaper peer's", half_of_peers),
    ("Recording, full-size step", "1 %", partial(gpu_bound, "recording", 1)),
    ("The same with counters", "2 %", partial(gpu_bound, "counters", 2)),
    ("After a window, launch-bound work", "like bare", after_window),
    ("After a window, full-size step", "like bare", full_step_after_window),
    ("Always on, 1 s in 60, small step", "0.5 %", always_on),
    ("Pause at a window's start", "50 ms", partial(pause, "in")),
    ("Pause at a window's end", "50 ms", partial(pause, "after")),
    ("Memory beyond CUPTI's", "64 MB, flat over 10 million launches, none lost", memory),
    ("Disk, per kernel with its launch", "64 bytes, and a tenth of torch.profiler's", disk),
    ("From the program's end to the summary", "2 s, and a tenth of torch.profiler's", summary),
]


def judge(results: Results) -> list[dict[str, str]]:
    rows = []
    for what, target, find in TARGETS:
        try:
            figure, verdict = find(results)
        except Unmeasured:
            figure, verdict = "", UNMEASURED
        rows.append({"what": what, "target": target, "figure": figure, "verdict": verdict})
    return rows
