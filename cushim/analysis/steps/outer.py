"""Looks for the cycle around a loop, which may be the true step.

It goes by the order of kernels and not by their distances, so that the inner loops' lengths may
vary. shim/measure/steps/outer.c does the same live.
"""

import itertools

import numpy as np

from cushim.analysis.steps.cycles import Cycle, Landmark, has_a_loop, median
from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.thresholds import (
    MANY_LANDMARKS,
    OUTER_PERIOD_RATIO,
    SAME_KERNELS_DIVISOR,
)
from cushim.analysis.steps.verdict import InnerTurn, OuterTurn, count_optimizers, outer_is_step
from cushim.recording.tables import Column

# Judging a candidate reads several of its turns, so only this many candidates and turns are read.
_MAX_CANDIDATES = 64
_TURNS_LOOKED_AT = 5
# Warm-up and a cut last step may break the order this often.
_ORDERLY_SHARE = 0.7


def cycle_around(sequence: Sequence, begins: Column, ends: Column) -> Cycle | None:
    """The shortest cycle, if any, that is the step rather than the loop with these turns."""
    inner, members, thread = _describe(sequence, begins, ends)
    order = np.argsort(sequence.token, kind="stable")
    counts = np.bincount(sequence.token)
    stops = np.cumsum(counts)
    positions = {
        token: order[stops[token] - counts[token] : stops[token]]
        for token in np.setdiff1d(np.flatnonzero(counts >= 3), members).tolist()
    }
    candidates = (
        at
        for at in sorted(positions.values(), key=len, reverse=True)
        if np.mean(np.diff(at) >= OUTER_PERIOD_RATIO * inner.launches) > _ORDERLY_SHARE
    )
    for at in itertools.islice(candidates, _MAX_CANDIDATES):
        in_one_window = np.flatnonzero(sequence.window[at[:-2]] == sequence.window[at[2:]])
        # The first turn is warm-up, and is used only if there is no other.
        pairs = _spread(in_one_window[len(in_one_window) > 1 :])
        votes = [_is_step(sequence, at[i : i + 3], inner, members, thread, len(at)) for i in pairs]
        if votes and np.mean(votes) > 0.5:
            return _cycle_of(sequence, at, positions)
    return None


def _spread(choices: Column) -> list[int]:
    chosen = np.linspace(0, len(choices) - 1, min(_TURNS_LOOKED_AT, len(choices))).astype(int)
    spread: list[int] = choices[chosen].tolist()
    return spread


def _waits_between(sequence: Sequence, begin: int, end: int) -> int:
    """How many of these launches a wait follows."""
    times = sequence.time(slice(begin, end + 1))
    return int(np.count_nonzero(np.diff(np.searchsorted(sequence.waits, times))))


def _describe(sequence: Sequence, begins: Column, ends: Column) -> tuple[InnerTurn, Column, int]:
    """A usual turn, its kernels, and the thread that begins it."""
    period = median(ends - begins)
    usual = np.argsort(np.abs(ends - begins - period), kind="stable")[: (len(begins) + 1) // 2]
    turns = [slice(begins[turn], ends[turn]) for turn in _spread(np.sort(usual))]
    tokens, turns_with = np.unique(
        np.concatenate([np.unique(sequence.token[turn]) for turn in turns]), return_counts=True
    )
    members = tokens[2 * turns_with >= len(turns)]
    turn = turns[len(turns) // 2]
    calls, rows = sequence.recording.calls, sequence.call[turn]
    threads = calls.thread[rows]
    inner = InnerTurn(
        launches=period,
        kernels=len(members),
        waits=_waits_between(sequence, turn.start, turn.stop),
        has_graph=bool(sequence.is_graph[calls.entry[rows]].any()),
        has_layers=has_a_loop(sequence.token[turn]),
        hands_over=bool((threads != threads[0]).any()),
        has_optimizer=count_optimizers(sequence, members) > 0,
    )
    return inner, members, int(threads[0])


def _is_step(
    sequence: Sequence, edges: Column, inner: InnerTurn, members: Column, thread: int, seen: int
) -> bool:
    """Judges the second of the two turns between three edges. The candidate came `seen` times."""
    start, middle, end = edges.tolist()
    size = int(sequence.token[start:end].max(initial=members.max())) + 1
    before = np.bincount(sequence.token[start:middle], minlength=size)
    after = np.bincount(sequence.token[middle:end], minlength=size)
    own = (before > 0) & (after > 0)
    own[members] = False
    landmarks = np.count_nonzero(own & (before == 1) & (after == 1))
    strangers = np.count_nonzero(own & (before > 1) & (after == 1))
    changed = np.count_nonzero((before > 0) != (after > 0))
    is_cycle = (
        3 * np.count_nonzero(after[members]) >= 2 * len(members)
        and SAME_KERNELS_DIVISOR * changed <= np.count_nonzero(after)
        and landmarks > 2 * strangers
        # A kernel that comes twice in a step has another half of it each time.
        and changed <= np.count_nonzero(own)
    )
    if not (is_cycle and (landmarks >= MANY_LANDMARKS or (seen > 3 and not changed))):
        return False
    threads = sequence.recording.calls.thread[sequence.call[middle:end]]
    elsewhere = np.unique(sequence.token[middle:end][threads != thread])
    outer = OuterTurn(
        launches=end - middle,
        launches_before=middle - start,
        waits=_waits_between(sequence, middle, end),
        own_kernels=int(np.count_nonzero(own)),
        own_landmarks=int(landmarks),
        own_elsewhere=int(np.count_nonzero(own[elsewhere])),
        own_optimizers=count_optimizers(sequence, np.flatnonzero(own)),
    )
    return outer_is_step(inner, outer)


def _cycle_of(sequence: Sequence, at: Column, positions: dict[int, Column]) -> Cycle:
    """The candidate, and every other kernel that comes once in most of its turns."""
    first = int(sequence.token[at[0]])
    landmarks = []
    for token, other in sorted(positions.items(), key=lambda each: each[0] != first):
        if np.mean(np.diff(np.searchsorted(other, at)) == 1) > _ORDERLY_SHARE:
            regular = np.diff(sequence.window[other]) == 0
            turns = int(np.count_nonzero(regular))
            landmarks.append(Landmark(token, other, median(np.diff(other)), regular, turns))
    return Cycle(landmarks)
