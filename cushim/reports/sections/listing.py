"""A titled table of figures with a name in each row, as plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cushim.reports.layout import INDENT, grid, with_names
from cushim.text import duration, percent

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]


def column(key: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[Row], str]:
    return lambda row: show(row[key])


TIMES: Columns = {
    "Share": column("share", percent),
    "Total": column("total_ns", duration),
    "Count": column("count"),
    "Mean": column("mean_ns", duration),
    "Median": column("median_ns", duration),
    "Min": column("min_ns", duration),
    "Max": column("max_ns", duration),
}


@dataclass(frozen=True)
class Listing:
    title: str
    rows: Sequence[Row]
    columns: Columns
    heading: str = "Name"
    name: Callable[[Row], str] = lambda row: str(row["name"])

    def lines(self, width: int, top: int | None) -> list[str]:
        """A listing with no rows has no lines, and so leaves no trace in the report."""
        if not self.rows:
            return []
        rows = self.rows[:top]
        figures = [[show(row) for show in self.columns.values()] for row in rows]
        names = [(self.name(row), row.get("mangled", "")) for row in rows]
        lines = with_names(grid(list(self.columns), figures), self.heading, names, width)
        if rest := self.rows[len(rows) :]:
            held = f" ({percent(sum(row['share'] for row in rest))})" if "share" in rest[0] else ""
            lines.append(f"{INDENT}and {len(rest):,} more{held}; --top 0 shows all")
        return [self.title, *lines]
