"""What watching shows of a process, as plain text and as rows of the CSV."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cushim.analysis.base.grouping import share
from cushim.analysis.model import Process
from cushim.analysis.watch.model import Watch, WatchedSteps
from cushim.reports.layout import INDENT, only_watched
from cushim.reports.sections.listing import Columns, Listing, Row, column
from cushim.text import counted, duration, long_duration, percent, printable

EVERY_KERNEL = "To record every kernel for a while, run `cushim start` on a watched job."
_SUMMARY_ROWS = 8
# A span with this share of the time needs no second figure for the whole, and a GPU that is busy
# for this share cannot be far busier.
_NEARLY_ALL = 0.9
# Steps take one time "each" if 80% of them lie within this share of their mean.
_ALIKE = 0.05
_SPANS = {
    "steps": " in the main loop",
    "work": " from the first work to the last",
    "all": "",
}
_COLUMNS: Columns = {
    "Share": column("share", percent),
    "Time": column("total_ns", long_duration),
    "Samples": column("samples"),
}


def paragraphs(process: Process, width: int, top: int | None) -> Iterator[list[str]]:
    if not (watch := process["watch"]):
        return
    if steps := watch["steps"]:
        yield [
            f"Watched steps: {steps_line(steps)}",
            f"{INDENT}median {duration(steps['median_ns'])}, and {duration(steps['p10_ns'])} to "
            f"{duration(steps['p90_ns'])} for 80%, as means of a second; the longest took "
            f"{duration(steps['max_ns'])}{', pauses included' * bool(steps['pauses'])}",
        ]
    yield listing(watch).lines(width, top)


def listing(watch: Watch) -> Listing:
    title = f"Sampled kernels ({kernel_basis(watch)})"
    return Listing(title, watch["kernels"], _COLUMNS, of="kernel")


def summary(processes: Sequence[Process], width: int) -> list[str]:
    """Kernels that a window timed have a table already."""
    watches = [each["watch"] for each in processes if each["watch"] and not each["kernels"]]
    times: Counter[tuple[str, str]] = Counter()
    samples: Counter[tuple[str, str]] = Counter()
    for row in (row for watch in watches for row in watch["kernels"]):
        times[row["name"], row["mangled"]] += row["total_ns"]
        samples[row["name"], row["mangled"]] += row["samples"]
    work = sum(watch["work_ns"] or 0 for watch in watches)
    rows = [
        {"name": key[0], "mangled": key[1], "share": share(ns, work), "total_ns": ns}
        | {"samples": samples[key]}
        for key, ns in times.most_common(_SUMMARY_ROWS)
    ]
    part = f"top {len(rows)} of {len(times):,}, " * (len(times) > len(rows))
    heading = f"Sampled kernel ({part}{counted(samples.total(), 'sample')})"
    return Listing("", rows, _COLUMNS, heading).lines(width, None)[1:]


def hint(processes: Sequence[Process]) -> list[str]:
    return [EVERY_KERNEL] * all(map(only_watched, processes))


def steps_line(steps: WatchedSteps) -> str:
    mean = steps["mean_ns"]
    are_alike = max(mean - steps["p10_ns"], steps["p90_ns"] - mean) <= _ALIKE * mean
    line = f"{counted(steps['count'], 'step')}, {duration(mean)} "
    line += "each" if are_alike else "on average"
    return f"{line} without {pauses_text(steps)}" if steps["pauses"] else line


def pauses_text(steps: WatchedSteps) -> str:
    length = long_duration(steps["pause_ns"]) + " in all" * (steps["pauses"] > 1)
    return f"{counted(steps['pauses'], 'pause')} of {length}"


def kernel_basis(watch: Watch) -> str:
    text = f"{counted(watch['kernel_samples'], 'sample')}{_SPANS[watch['span']['of']]}"
    return text + _outside(watch) + _covering(watch["kernel_coverage"])


def _outside(watch: Watch) -> str:
    return ", outside any hang or fault" * bool(watch["incident_ns"])


def _covering(coverage: float) -> str:
    if coverage == 1:
        return ""
    return f"; for {percent(1 - coverage)} of that time, kernels were too short to be sampled"


def busy_lines(watch: Watch) -> Iterator[str]:
    """Each GPU's busy share with what it is of, and why figures are missing."""
    span, left_out = watch["span"], watch["incident_ns"]
    whole_ns = watch["duration_ns"] - left_out
    for device in watch["devices"]:
        if (busy := device["busy_share"]) is None:
            continue
        line = f"GPU {device['device']}"
        line += f" ({printable(device['model'])})" if device["model"] else ""
        line += f" busy {percent(busy)} of {long_duration(span['duration_ns'])}{_SPANS[span['of']]}"
        line += f", by {counted(watch['samples'], 'sample')}"
        whole = device["whole_busy_share"]
        if whole is not None and span["duration_ns"] < _NEARLY_ALL * whole_ns:
            which = "all the" if left_out else "the whole"
            line += f" ({percent(whole)} of {which} {long_duration(whole_ns)}{_outside(watch)})"
        yield line + _covering(watch["busy_coverage"])
    if span["has_edges"] and any(
        each["busy_share"] is not None and each["busy_share"] < _NEARLY_ALL
        for each in watch["devices"]
    ):
        yield (
            "In so short a run, the busy share includes the whole of the seconds in which the "
            "work began and ended, so it may be far too low"
        )
    if left_out and not span["duration_ns"]:
        yield (
            "A hang or a fault touches every second with work, "
            "so watching gives no busy share and no table of kernels"
        )
        return
    if left_out:
        yield (
            f"The busy share and the sampled kernels leave out {long_duration(left_out)}, "
            "the seconds that a hang or a fault touches"
        )
    if watch["too_short"]:
        words = {"busy_share": "busy share", "kernels": "table of kernels"}
        lacking = " and no ".join(words[each] for each in watch["too_short"])
        yield f"Kernels were too short to be sampled, so watching gives no {lacking}"
    elif watch["launches"] and not watch["kernels"] and not watch["kernel_samples"]:
        yield "No sample fell on a kernel"


def fact_lines(process: Process) -> Iterator[str]:
    if watch := process["watch"]:
        if watch["steps"]:
            yield steps_line(watch["steps"]) + ", as watched" * bool(process["windows"])
        yield from busy_lines(watch)


def brief(watch: Watch) -> str:
    """For one line of many."""
    facts = [steps_line(watch["steps"])] if watch["steps"] else []
    if watch["busy_share"] is not None:
        facts.append(f"GPU busy {percent(watch['busy_share'])}{_SPANS[watch['span']['of']]}")
        facts[-1] += _outside(watch)
        if watch["busy_coverage"] < 1:
            facts[-1] += f" (sampled for {percent(watch['busy_coverage'])} of it)"
    if watch["too_short"]:
        facts.append("kernels too short to be sampled")
    return ", ".join(facts)


def csv_rows(process: Process) -> Iterator[Row]:
    if not (watch := process["watch"]):
        return
    yield {
        "section": "watch",
        "launches": watch["launches"],
        "wall_ns": watch["wall_ns"],
        "total_ns": watch["duration_ns"],
        "span_ns": watch["span"]["duration_ns"],
        "busy_share": watch["busy_share"],
        "coverage": watch["busy_coverage"],
        "samples": watch["samples"],
        "text": "kernels were too short to be sampled" if watch["too_short"] else None,
    }
    if watch["steps"]:
        yield {"section": "watch_steps", **watch["steps"]}
    yield from ({"section": "watch_devices", **row} for row in watch["devices"])
    for row in watch["kernels"]:
        yield {"section": "watch_kernels", "coverage": watch["kernel_coverage"], **row}


def top_rows(process: Process, top: int) -> Row:
    watch = process["watch"]
    return {"watch": watch and {**watch, "kernels": watch["kernels"][:top]}}
