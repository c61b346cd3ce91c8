"""The cycles in a sequence of launches, and what each one looks like.

A landmark is a kernel that comes back at one distance, and so once in each turn of some cycle:
a layer, a micro-batch, a step or an epoch. docs/steps.md has the reasons for the rules.
"""

from dataclasses import dataclass, field

import numpy as np

from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.thresholds import (
    INNER_REPEATS,
    INNER_SPAN_DIVISOR,
    RICH_KERNELS,
    TOLERANCE,
)
from cushim.recording.tables import Column

# Judging a cycle is costly, so only this many are kept of the most frequent, and of the largest.
_MAX_CYCLES = 48
# A cycle's traits are judged on this many turns, and it has those that this share of them show.
_TURNS_LOOKED_AT = 5
_TRAIT_SHARE = 0.6
# A landmark has its usual gap in this share of its gaps, which leaves room for evaluation.
_LANDMARK_SHARE = 0.6
# Its usual gaps also hold a third of the work, in which a graph counts as this many launches.
GRAPH_WEIGHT = 64


@dataclass(frozen=True)
class Landmark:
    token: int
    at: Column  # all its positions
    period: int
    regular: Column  # for each gap in `at`: whether it is about `period`
    turns: int  # how many gaps are regular


@dataclass
class Cycle:
    """Landmarks that agree. The first is the one that came back most often."""

    landmarks: list[Landmark]
    begins: Column = field(init=False)
    ends: Column = field(init=False)

    def __post_init__(self) -> None:
        first = self.landmarks[0]
        self.begins, self.ends = first.at[:-1][first.regular], first.at[1:][first.regular]

    @property
    def period(self) -> int:
        return self.landmarks[0].period

    @property
    def turns(self) -> int:
        return len(self.begins)

    @property
    def launches(self) -> int:
        return self.turns * self.period

    def overlaps(self, at: Column) -> bool:
        return bool(at[0] < self.ends[-1] and self.begins[0] < at[-1])


@dataclass(frozen=True)
class Traits:
    """What most turns of a cycle have."""

    whole: bool  # its kernels come back with it, so it is not just part of a turn
    rich: bool
    graph: bool
    waits: bool
    copies: bool
    hands_over: bool  # its launches pass from one thread to another
    nested: bool
    turn_ns: float
    kernels: int


def similar(lengths: Column | int, period: int) -> Column:
    close: Column = np.abs(lengths - period) <= TOLERANCE * period
    return close


def median(values: Column) -> int:
    """Always one of the values: of two in the middle, it is the lower."""
    middle = (len(values) - 1) // 2
    # Lengths of steps are mostly equal, which is the slowest case for a partition.
    guess = values[middle]
    if np.count_nonzero(values < guess) <= middle < np.count_nonzero(values <= guess):
        return int(guess)
    return int(np.partition(values, middle)[middle])


def find_cycles(sequence: Sequence) -> list[Cycle]:
    """Finds the cycles that have the most turns, and those that have the most launches."""
    cycles: list[Cycle] = []
    for landmark in sorted(_landmarks(sequence), key=lambda each: (-each.turns, each.at[0])):
        for cycle in cycles:
            if similar(landmark.period, cycle.period) and cycle.overlaps(landmark.at):
                cycle.landmarks.append(landmark)
                break
        else:
            if len(cycles) < 4 * _MAX_CYCLES:
                cycles.append(Cycle([landmark]))
    largest = sorted(cycles[_MAX_CYCLES:], key=lambda cycle: -cycle.launches)
    return cycles[:_MAX_CYCLES] + largest[:_MAX_CYCLES]


def _landmarks(sequence: Sequence) -> list[Landmark]:
    order = np.argsort(sequence.token, kind="stable")
    counts = np.bincount(sequence.token)
    ends = np.cumsum(counts)
    work = np.cumsum(np.where(sequence.are_graphs(), GRAPH_WEIGHT, 1), dtype=np.int32)
    found = []
    for token in np.flatnonzero(counts >= 3).tolist():
        at = order[ends[token] - counts[token] : ends[token]]
        gaps = np.diff(at)
        in_one_window = np.diff(sequence.window[at]) == 0
        if not in_one_window.any():
            continue
        # A kernel that autotuning used many times has too many short gaps for a plain median.
        lengths = np.sort(gaps[in_one_window])
        weights = np.cumsum(lengths)
        for period in {median(lengths), int(lengths[np.searchsorted(weights, weights[-1] / 2)])}:
            regular = similar(gaps, period) & in_one_window
            turns = np.flatnonzero(regular)
            if len(turns) < 2:
                continue
            during = slice(turns[0], turns[-1] + 1)
            between = np.diff(work[at])
            chances = between[during][in_one_window[during]]
            if (
                len(turns) > _LANDMARK_SHARE * len(chances)
                and 3 * between[turns].sum() > chances.sum()
            ):
                found.append(Landmark(token, at, median(gaps[turns]), regular, len(turns)))
    return list({(each.token, each.period): each for each in found}.values())


def traits_of(sequence: Sequence, cycle: Cycle) -> Traits:
    # The very last turn often runs into what follows the loop, and the first is warm-up.
    chosen = np.unique(np.linspace(1, cycle.turns - 1, _TURNS_LOOKED_AT + 1).astype(int))
    votes = [_votes(sequence, cycle.begins[turn], cycle.ends[turn]) for turn in chosen.tolist()]
    most = (np.mean(votes, axis=0) > _TRAIT_SHARE).tolist()
    turn_ns = median(sequence.time(cycle.ends) - sequence.time(cycle.begins))
    kernels = len(np.unique(sequence.token[cycle.begins[-1] : cycle.ends[-1]]))
    return Traits(*most, turn_ns=turn_ns, kernels=kernels)  # type: ignore[misc]


def _votes(sequence: Sequence, begin: int, end: int) -> tuple[bool, ...]:
    tokens, firsts, counts = np.unique(
        sequence.token[begin:end], return_index=True, return_counts=True
    )
    once = counts == 1
    earlier = sequence.token[max(begin - 2 * (end - begin), 0) : begin][::-1]
    known, ago = np.unique(earlier, return_index=True)
    _, here, there = np.intersect1d(tokens[once], known, return_indices=True)
    back = similar(firsts[once][here] + ago[there] + 1, end - begin)
    calls = sequence.call[begin:end]
    threads = sequence.recording.calls.thread[calls]
    span = sequence.time(np.array([begin, end]))
    return (
        bool(2 * back.sum() > once.sum()),
        len(tokens) >= RICH_KERNELS,
        bool(sequence.is_graph[sequence.recording.calls.entry[calls]].any()),
        bool(np.ptp(np.searchsorted(sequence.waits, span))),
        bool(np.ptp(np.searchsorted(sequence.copies, span))),
        bool((threads != threads[0]).any()),
        has_a_loop(sequence.token[begin:end]),
    )


def has_a_loop(tokens: Column) -> bool:
    """Whether two kernels or more recur at one distance over much of these launches."""
    order = np.argsort(tokens, kind="stable")
    gaps = np.where(np.diff(tokens[order]) == 0, np.diff(order), 0)
    if not len(gaps):
        return False
    firsts = np.flatnonzero(np.diff(gaps, prepend=-1))
    turns, period = np.diff(firsts, append=len(gaps)) + 1, gaps[firsts]
    long = INNER_SPAN_DIVISOR * turns * period >= len(tokens)
    inner = (turns >= INNER_REPEATS) & (period > 1) & long
    return bool(inner.sum() >= 2)
