"""Which samples speak for which label's time, and their means.

A label, such as a kernel's name, is a set of intervals. A sample speaks for it if nearly all of the
sample lies inside them. Samples wholly inside an interval are summed as a difference of running
sums, so only the two at its ends are looked at, and the cost does not grow with its length.
"""

from dataclasses import dataclass

import numpy as np

from cushim.recording.tables import Column

# A sample speaks for a label if this share of it lies in the label's intervals.
_PURITY = 0.9


@dataclass(frozen=True)
class LabelledIntervals:
    """Half-open intervals in `int64` columns. Those of one label do not overlap."""

    labels: Column
    starts: Column
    ends: Column

    def under_one_label(self) -> "LabelledIntervals":
        return disjoint_by_label(np.zeros_like(self.labels), self.starts, self.ends)


@dataclass(frozen=True)
class Attribution:
    """A row for each label."""

    time: Column
    covered: Column  # the part of `time` that lies in the samples that speak for it
    samples: Column
    means: Column  # a column for each value; NaN where no sample had one


def disjoint_by_label(labels: Column, starts: Column, ends: Column) -> LabelledIntervals:
    """Each label's union, as `make_disjoint` makes it for a single label."""
    by_start = np.lexsort((starts, labels))
    ends = ends[np.lexsort((ends, labels))]
    labels, starts = labels[by_start].astype(np.int64), starts[by_start]
    follows = np.flatnonzero(labels[1:] == labels[:-1])
    starts[follows + 1] = np.maximum(starts[follows + 1], ends[follows])
    kept = ends > starts
    return LabelledIntervals(labels[kept], starts[kept], ends[kept])


def attribute(
    starts: Column,
    ends: Column,
    values: Column,
    intervals: LabelledIntervals,
    label_count: int,
    *,
    exclusive: bool,
) -> Attribution:
    """Samples are in order and do not overlap. With `exclusive`, a sample that another label has
    a real part of speaks for none: two kernels that run at once cannot be told apart.
    """
    durations = ends - starts
    labels = intervals.labels
    # The time that all labels together have in each sample.
    crowd = _inside(intervals, starts, ends) if exclusive else None

    def speaks(sample: Column | slice, own: Column) -> Column:
        pure: Column = own >= _PURITY * durations[sample]
        if crowd is not None:
            pure &= crowd[sample] - own <= durations[sample] - _PURITY * durations[sample]
        return pure

    first = np.searchsorted(starts, intervals.starts)
    after = np.maximum(np.searchsorted(ends, intervals.ends, side="right"), first)
    long = np.flatnonzero(after > first)
    inner_labels, inner_first, inner_after = labels[long], first[long], after[long]
    inner_weights = np.where(speaks(slice(None), durations), durations, 0)

    edge_labels, edge_samples, edge_weights = _edges(starts, ends, intervals, first, after)
    edge_weights[~speaks(edge_samples, edge_weights)] = 0

    def total(inner: Column, edge: Column) -> Column:
        before = np.concatenate([[0], np.cumsum(inner)])
        sums: Column = np.bincount(
            inner_labels, before[inner_after] - before[inner_first], label_count
        ) + np.bincount(edge_labels, edge, label_count)
        return sums

    means = np.full((label_count, values.shape[1]), np.nan)
    for position, column in enumerate(values.T):
        known = np.isfinite(column)
        column = np.where(known, column, 0).astype(np.float64)
        weight = total(inner_weights * known, edge_weights * known[edge_samples])
        weighted = total(inner_weights * column, edge_weights * column[edge_samples])
        np.divide(weighted, weight, out=means[:, position], where=weight > 0)
    return Attribution(
        time=np.bincount(labels, intervals.ends - intervals.starts, label_count),
        covered=total(inner_weights, edge_weights),
        samples=total(inner_weights > 0, edge_weights > 0),
        means=means,
    )


def _edges(
    starts: Column, ends: Column, intervals: LabelledIntervals, first: Column, after: Column
) -> tuple[Column, Column, Column]:
    """Each label's time in each sample that reaches beyond one of its intervals."""
    count = len(starts)
    keys, times = [], []
    for sample in (first - 1, after):
        rows = np.flatnonzero((sample >= 0) & (sample < count))
        sample = sample[rows]
        time = np.minimum(ends[sample], intervals.ends[rows])
        time -= np.maximum(starts[sample], intervals.starts[rows])
        keys.append((intervals.labels[rows] * count + sample)[time > 0])
        times.append(time[time > 0])
    pairs, pair_of = np.unique(np.concatenate(keys), return_inverse=True)
    labels, samples = np.divmod(pairs, max(count, 1))
    return labels, samples, np.bincount(pair_of, np.concatenate(times), len(pairs))


def _inside(intervals: LabelledIntervals, starts: Column, ends: Column) -> Column:
    """The intervals' time inside each sample, counting twice where two overlap."""
    total = np.zeros(len(starts), np.int64)
    # The sums may wrap round, but their differences are small and come out right.
    for sign, points in ((1, np.sort(intervals.starts)), (-1, np.sort(intervals.ends))):
        before = np.concatenate([np.zeros(1, np.int64), np.cumsum(points)])
        for side, instants in ((1, ends), (-1, starts)):
            passed = np.searchsorted(points, instants)
            total += sign * side * (passed * instants - before[passed])
    return total
