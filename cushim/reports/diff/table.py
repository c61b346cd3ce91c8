"""A comparison as plain text."""

from collections.abc import Iterator, Sequence

from cushim.reports.diff.compare import Change, Diff, ItemChange, Side
from cushim.reports.layout import INDENT, grid, with_names
from cushim.text import counted, duration, printable


def render_diff(diff: Diff, width: int, top: int | None) -> str:
    wholes = {"Step time": diff["step_time"], "GPU time": diff["gpu_time"]}
    paragraphs = [
        [_basis(diff), *(f"Warning: {printable(text)}" for text in diff["warnings"])],
        [f"{name}: {_sentence(change)}" for name, change in wholes.items() if change],
        list(_items("Kernels", diff["kernels"], width, top)),
        list(_items("Copies and memsets", diff["copies"], width, top)),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def signed_percent(change: float | None) -> str:
    return "-" if change is None else f"{change:+.1%}"


def _signed(nanoseconds: float) -> str:
    return ("-" if nanoseconds < 0 else "+") + duration(abs(nanoseconds))


def _basis(diff: Diff) -> str:
    def steps(side: Side) -> str:
        return counted(round(side["steps"]), "step")

    many = max(diff["before"]["processes"], diff["after"]["processes"]) > 1
    whose = ", for the average process" if many else ""
    if diff["per_step"]:
        before, after = steps(diff["before"]), steps(diff["after"])
        return f"Per step{whose}: the mean of {before} before and {after} after"
    return f"Totals of the windows{whose}. Without steps, noise cannot be told from change"


def _sentence(change: Change) -> str:
    text = f"{duration(change['before_ns'])} -> {duration(change['after_ns'])}"
    text += f" ({signed_percent(change['change'])})"
    if change["noise_ns"] is None:
        return text
    noise = f"the noise of {duration(change['noise_ns'])}"
    if change["verdict"] == "same":
        return f"{text}, within {noise}"
    return f"{text}, {change['verdict']} beyond {noise}"


def _items(title: str, rows: Sequence[ItemChange], width: int, top: int | None) -> Iterator[str]:
    if not rows:
        return
    changed = sum(row["verdict"] != "same" for row in rows)
    yield f"{title}: {changed:,} of {len(rows):,} changed"
    shown = rows if top is None else rows[: min(top, changed)]
    if shown:
        headings = ["Verdict", "Change", "", "Noise", "Before", "After", "Count"]
        lines = grid(headings, [_cells(row) for row in shown])
        yield from with_names(lines, "Name", [(row["name"], "") for row in shown], width)
    if len(shown) < changed:
        yield f"{INDENT}and {changed - len(shown):,} more; --top 0 shows all"


def _cells(row: ItemChange) -> list[str]:
    counts = (
        f"{each:,.2f}".rstrip("0").rstrip(".") for each in (row["before_count"], row["after_count"])
    )
    return [
        row["verdict"],
        _signed(row["change_ns"]),
        signed_percent(row["change"]),
        "-" if row["noise_ns"] is None else duration(row["noise_ns"]),
        duration(row["before_ns"]) if row["before_count"] else "-",
        duration(row["after_ns"]) if row["after_count"] else "-",
        " -> ".join(dict.fromkeys(counts)),
    ]
