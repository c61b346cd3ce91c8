"""The results as Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from paired import added, added_in_groups, baseline, share
from profiles import OWNERS
from targets import WORKS, Results, discredited, impostors

_OUTSIDE = {
    "Idle": ("before", "idle"),
    "Armed with `kernel:`": ("before", "wrapped"),
    "After a window": ("after", "wrapped"),
}


def _table(head: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _everybody(results: Results) -> str:
    works = {
        work: [each for each in rounds if "bare" in each]
        for work, rounds in results.get("turns", {}).get("rounds", {}).items()
    }
    works = {work: rounds for work, rounds in works.items() if rounds}
    names = sorted({name for rounds in works.values() for name in rounds[0]} - {"bare"})
    bare = [
        f"{statistics.median(map(baseline, rounds)) / 1e6:.2f} ms, {len(rounds)} rounds"
        for rounds in works.values()
    ]
    rows = [
        [name] + [added(r, name).text("+.1f", "%") if name in r[0] else "" for r in works.values()]
        for name in names
    ]
    return _table(["", *map(WORKS.__getitem__, works)], [["bare", *bare], *rows]) if works else ""


def _outside(results: Results) -> str:
    part = results.get("outside", {})
    rows = [
        [WORKS[work]]
        + [
            added_in_groups(part[at][work], name).text("+.1f", "%")
            for at, name in _OUTSIDE.values()
        ]
        for work in part.get("after", {})
    ]
    return _table(["", *_OUTSIDE], rows) if rows else ""


def _profile(samples: dict[str, int]) -> list[str]:
    total = sum(samples.values())
    ours, *others = (share(samples.get(owner, 0), total) for owner in OWNERS)
    return [ours.text(".2f", "%"), *(f"{each.value:.1f} %" for each in others), f"{total:,}"]


def _profiles(results: Results) -> str:
    rows = [
        [WORKS[work], name, *_profile(samples)]
        for work, kinds in results.get("profiles", {}).get("samples", {}).items()
        for name, samples in kinds.items()
        if samples
    ]
    return _table(["", "", *OWNERS, "samples"], rows) if rows else ""


def faults(results: Results) -> Iterator[str]:
    for part, result in results.items():
        for name, why in result.get("failures", {}).items():
            yield f"{part}, {name} failed: {why.strip().splitlines()[-1]}"
        for name, why in impostors(result).items():
            yield f"{part}, {name} does not count: {why}"
    for name, why in discredited(results).items():
        yield f"{name} does not count: {why}"


def _notes(results: Results) -> Iterator[str]:
    for part, result in results.items():
        machine = ", ".join(f"{key} {value}" for key, value in result["machine"].items() if value)
        yield f"{part}, at scale {result['scale']:g}: {machine}"
    recorded = results.get("turns", {}).get("recorded", {})
    for package, version in recorded.get("bare", {}).get("versions", {}).items():
        yield f"{package} {version}"
    for name in ("floor", "floor_callbacks", "recording", "torch", "nsys") if recorded else ():
        kernels = recorded.get(name, {}).get("kernels")
        yield f"kernels of {name}: {'NOT CHECKED' if kernels is None else format(kernels, ',')}"
    yield from faults(results)


def render(results: Results, verdicts: list[dict[str, str]]) -> str:
    targets = _table(["Cost", "Target", "Measured", "Verdict"], (row.values() for row in verdicts))
    notes = "\n".join(f"- {note}" for note in _notes(results))
    captioned = {
        "Time added by one process of each contender:": _everybody(results),
        "Time added outside windows, over groups of processes:": _outside(results),
        "Whose code a launching thread was in:": _profiles(results),
    }
    details = [f"{caption}\n\n{table}" for caption, table in captioned.items() if table]
    return "\n\n".join(filter(None, [targets, *details, notes])) + "\n"
