"""Looks for the cycle around a loop, which may be the true step.

It goes by the order of kernels and not by their distances, so that the inner loops' lengths may
vary. shim/measure/steps/outer.c does the same live.
"""

import itertools

import numpy as np

from cushim.analysis.steps.cycles import Cycle, Landmark, has_a_loop, median, similar
from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.thresholds import (
    FEW_LAUNCHES,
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


def cycle_around(
    sequence: Sequence, begins: Column, ends: Column, *, in_pairs: bool = False
) -> Cycle | None:
    """The shortest cycle, if any, that is the step rather than the loop with these turns.

    With no turns, it finds a step that is known only by its update.

    A cycle of `sequence.in_pairs()` has no kernel of its own, and so must repeat exactly.
    """
    inner, members, thread = _describe(sequence, begins, ends)
    if in_pairs and not inner.hand_overs:
        return None
    tokens = sequence.in_pairs().token if in_pairs else sequence.token
    order = np.argsort(tokens, kind="stable")
    counts = np.bincount(tokens)
    stops = np.cumsum(counts)
    positions = {
        token: order[stops[token] - counts[token] : stops[token]]
        for token in np.flatnonzero(counts >= 3 + in_pairs).tolist()
        if in_pairs or token not in members
    }
    candidates = (
        (token, at)
        for token, at in sorted(positions.items(), key=lambda each: -len(each[1]))
        if np.mean(np.diff(at) >= OUTER_PERIOD_RATIO * inner.launches) > _ORDERLY_SHARE
        and (inner.kernels or count_optimizers(sequence, np.array([token])))
        and not (in_pairs and np.mean(np.diff(at, 2) == 0) < _ORDERLY_SHARE)
    )
    for token, at in itertools.islice(candidates, _MAX_CANDIDATES):
        in_one_window = np.flatnonzero(sequence.window[at[:-2]] == sequence.window[at[2:]])
        # The first turn is warm-up, and is used only if there is no other.
        votes = [
            (turn := _outer_turn(sequence, at, first, members, thread, in_pairs=in_pairs))
            is not None
            and outer_is_step(inner, turn)
            for first in _spread(in_one_window[len(in_one_window) > 1 :])
        ]
        if votes and np.mean(votes) > 0.5:
            return _cycle_of(sequence, token, positions)
    return None


def _spread(choices: Column) -> list[int]:
    chosen = np.linspace(0, len(choices) - 1, min(_TURNS_LOOKED_AT, len(choices))).astype(int)
    spread: list[int] = choices[chosen].tolist()
    return spread


def _waits_between(sequence: Sequence, begin: int, end: int) -> int:
    """How many of these launches a wait follows."""
    times = sequence.time(slice(begin, end + 1))
    return int(np.count_nonzero(np.diff(np.searchsorted(sequence.waits, times))))


def _hand_overs(threads: Column) -> int:
    """The turn is taken to end as it began. A thread that slips in a launch or two is ignored."""
    firsts = np.flatnonzero(threads != np.roll(threads, 1))
    lengths = np.diff(firsts, append=firsts[:1] + len(threads))
    working = threads[firsts[lengths >= FEW_LAUNCHES]]
    return int(np.count_nonzero(working != np.roll(working, 1)))


def _describe(sequence: Sequence, begins: Column, ends: Column) -> tuple[InnerTurn, Column, int]:
    """A usual turn, its kernels, and the thread that begins it."""
    if not len(begins):
        return InnerTurn(1, 0, 0, False, False, 0, 0, False), begins, 0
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
    graphs = np.append(0, np.cumsum(sequence.are_graphs()))
    inner = InnerTurn(
        launches=period,
        kernels=len(members),
        waits=_waits_between(sequence, turn.start, turn.stop),
        has_graph=bool(np.mean(graphs[ends] > graphs[begins]) >= 0.5),
        has_layers=has_a_loop(sequence.token[turn]),
        hand_overs=_hand_overs(threads),
        elsewhere=int(np.count_nonzero(threads != threads[0])),
        has_optimizer=count_optimizers(sequence, members) > 0,
    )
    return inner, members, int(threads[0])


def _outer_turn(
    sequence: Sequence, at: Column, first: int, members: Column, thread: int, *, in_pairs: bool
) -> OuterTurn | None:
    """The candidate's turn after the one that begins `at[first]`, if the two are of one cycle."""
    start, middle, end = at[first : first + 3].tolist()
    size = int(sequence.token[start:end].max(initial=members.max(initial=0))) + 1
    before = np.bincount(sequence.token[start:middle], minlength=size)
    after = np.bincount(sequence.token[middle:end], minlength=size)
    own = (before > 0) & (after > 0)
    own[members] = False
    landmarks = np.count_nonzero(own & (before == 1) & (after == 1)) + in_pairs
    strangers = np.count_nonzero(own & (before > 1) & (after == 1))
    changed = np.count_nonzero((before > 0) != (after > 0))
    is_cycle = (
        3 * np.count_nonzero(after[members]) >= 2 * len(members)
        and SAME_KERNELS_DIVISOR * changed <= np.count_nonzero(after)
        and landmarks > 2 * strangers
        # A kernel that comes twice in a step has another half of it each time.
        and changed <= np.count_nonzero(own)
    )
    if not (is_cycle and (landmarks >= MANY_LANDMARKS or (len(at) > 3 and not changed))):
        return None
    calls, rows, tokens = (
        sequence.recording.calls,
        sequence.call[middle:end],
        sequence.token[middle:end],
    )
    threads = calls.thread[rows]
    elsewhere = np.unique(tokens[threads != thread])
    graphs = np.unique(tokens[sequence.is_graph[calls.entry[rows]]])
    return OuterTurn(
        launches=end - middle,
        launches_before=middle - start,
        waits=_waits_between(sequence, middle, end),
        hand_overs=_hand_overs(threads),
        elsewhere=int(np.count_nonzero(threads != thread)),
        own_kernels=int(np.count_nonzero(own)),
        own_landmarks=int(landmarks),
        own_elsewhere=int(np.count_nonzero(own[elsewhere])),
        own_optimizers=count_optimizers(sequence, np.flatnonzero(own)),
        own_graphs=int(np.count_nonzero(own[graphs])),
        own_repeated_graphs=int(np.count_nonzero(own[graphs] & (after[graphs] > 1))),
        is_regular=len(at) > 3
        and bool(np.mean(similar(np.diff(at), end - middle)) > _ORDERLY_SHARE),
    )


def _cycle_of(sequence: Sequence, first: int, positions: dict[int, Column]) -> Cycle:
    """The candidate, and every other kernel that comes once in most of its turns."""
    at, landmarks = positions[first], []
    for token, other in sorted(positions.items(), key=lambda each: each[0] != first):
        if np.mean(np.diff(np.searchsorted(other, at)) == 1) > _ORDERLY_SHARE:
            regular = np.diff(sequence.window[other]) == 0
            turns = int(np.count_nonzero(regular))
            landmarks.append(Landmark(token, other, median(np.diff(other)), regular, turns))
    return Cycle(landmarks)
