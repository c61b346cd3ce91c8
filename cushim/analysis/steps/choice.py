"""Which cycle of a sequence is the step. shim/measure/steps/ weighs the same evidence live."""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.steps.cycles import (
    GRAPH_WEIGHT,
    Cycle,
    Traits,
    find_cycles,
    median,
    similar,
    traits_of,
)
from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.thresholds import (
    FEW_LAUNCHES,
    LOADING_LASTS_MS,
    OUTER_EXTRA_KERNELS,
    OUTER_PERIOD_RATIO,
    PLAIN_LASTS_MS,
    PLAIN_LASTS_TURNS,
    PLAUSIBLE_MICRO_BATCHES,
    RICH_KERNELS,
    RICH_LASTS_MS,
    RICH_LASTS_TURNS,
)
from cushim.analysis.steps.verdict import count_optimizers
from cushim.recording.tables import Column

_MILLISECOND = 1_000_000

# Two cycles describe the same stretch of the run if one covers this share of the other's launches.
# The rest is the cut turns at their two ends.
SAME_STRETCH_SHARE = 0.9
# Time alone would favour a few slow turns of warm-up, and turns alone would favour evaluation. So
# the main cycle is the one with the most time, of those with this share of the highest turn count.
_MAIN_TURNS_SHARE = 0.25
# A cycle with less than this share of the main one's launches is a passing phase of the run, and
# can be neither its micro-batch nor its step.
_PEER_SHARE = 0.5
# A cycle with no telling sign needs this many turns, since fewer are as likely to be layers.
_MIN_PLAIN_TURNS = 7
# A cycle's first and last turns are cut or irregular, so it fills a sequence if it comes within
# this many periods of the ends.
_EDGE_PERIODS = 2

# Without names, unrelated launches look alike, and so a cycle must prove much more. Its exact turns
# must make up these shares of all launches and of its own turns, and it must reach this far.
_UNNAMED_LAUNCH_SHARE = 0.7
_UNNAMED_EXACT_SHARE = 0.8
_UNNAMED_REACH = 0.95

# A landmark is regular if this share of its gaps are alike, which leaves room for warm-up and
# evaluation. Chance rarely gives the regular landmarks of one cycle this many turns between them.
_REGULAR_SHARE = 0.7
_BEYOND_CHANCE_TURNS = 16

# A cycle of more turns than this is likelier to be an epoch than one step of an optimizer.
_MAX_MICRO_BATCHES = 256
# This share of the steps must have the same number of micro-batches. An epoch's last has fewer.
_SAME_SIZE_SHARE = 0.75
# The first micro-batch is short in every step, so only this much allowance is made for noise.
_ALWAYS_SHORT_SHARE = 0.9
# An optimizer's own kernels make at least one in this many of the launches that it adds, whereas
# evaluation adds launches mostly of kernels that every turn has.
_LAUNCHES_PER_OWN_LAUNCH = 2
# A kernel that only a passing shape needed is unlikely to be in this many turns in a row.
_RECENT_TURNS = 4


@dataclass(frozen=True)
class Choice:
    step: Cycle
    inner: Cycle  # the micro-batch, or the step itself
    telling: bool  # it has a sign of being a step, beyond having lasted


def choose(sequence: Sequence, *, named: bool) -> Choice | None:
    """`named` says that the tokens stand for kernels' names, and not for pairs of launches."""
    cycles = [(cycle, traits_of(sequence, cycle)) for cycle in find_cycles(sequence)]
    cycles = [(cycle, traits) for cycle, traits in cycles if traits.whole and _is_no_fluke(cycle)]
    telling = [(cycle, traits) for cycle, traits in cycles if _is_telling(cycle, traits)]
    telling = [each for each in telling if not any(_is_layer(each, other) for other in telling)]
    lasting = [(cycle, traits) for cycle, traits in cycles if _lasts(sequence, cycle, traits)]
    if not (telling or lasting):
        return None
    most = max(cycle.turns for cycle, _ in telling or lasting)
    main, _ = max(
        telling or lasting,
        key=lambda each: (
            each[0].turns >= _MAIN_TURNS_SHARE * most,
            each[0].turns * each[1].turn_ns,
        ),
    )
    peers = [
        cycle
        for cycle, traits in telling or lasting
        if main.overlaps(cycle.begins)
        and cycle.launches + GRAPH_WEIGHT * cycle.turns * traits.graph > _PEER_SHARE * main.launches
    ]
    inner = min([main, *peers], key=lambda cycle: cycle.period)
    for outer, traits in sorted(cycles, key=lambda each: each[0].period):
        if _accumulates(sequence, inner, outer, named=named, threaded=traits.hands_over):
            return Choice(outer, inner, bool(telling))
    return Choice(inner, inner, bool(telling))


def choose_unnamed(sequence: Sequence) -> Choice | None:
    """Without kernels' names, only a cycle that is exact, waits and has most launches will do."""
    exact = [
        cycle
        for cycle in find_cycles(sequence)
        if cycle.period > 1
        and _exact_turns(cycle) * cycle.period > _UNNAMED_LAUNCH_SHARE * len(sequence)
        and _exact_turns(cycle) > _UNNAMED_EXACT_SHARE * cycle.turns
        and cycle.ends[-1] + _EDGE_PERIODS * cycle.period > _UNNAMED_REACH * len(sequence)
        and traits_of(sequence, cycle).waits
    ]
    step = min(exact, key=lambda cycle: cycle.period, default=None)
    return Choice(step, step, telling=False) if step else None


def comes_in_bursts(sequence: Sequence, cycle: Cycle) -> bool:
    """One kernel alone has no order that shows a step, so regular waits have the last word."""
    if cycle.period > 1:
        return False
    waited = np.flatnonzero(sequence.preceded()[cycle.begins[0] + 1 : cycle.ends[-1] + 2] & 1)
    gaps = np.diff(waited)
    burst = median(gaps) if len(gaps) else 0
    return burst > 1 and bool(np.mean(gaps == burst) > _REGULAR_SHARE)


def _exact_turns(cycle: Cycle) -> int:
    return int(np.count_nonzero(cycle.ends - cycle.begins == cycle.period))


def _is_no_fluke(cycle: Cycle) -> bool:
    """Among thousands of kernels, a few come back at about one distance by chance."""
    if _exact_turns(cycle) >= max(2, cycle.turns / 2):
        return True
    regular = [
        each.turns for each in cycle.landmarks if each.turns > _REGULAR_SHARE * (len(each.at) - 1)
    ]
    return sum(regular) >= _BEYOND_CHANCE_TURNS and (
        max(regular) >= _MIN_PLAIN_TURNS or 2 * len(regular) > len(cycle.landmarks)
    )


def may_tell(sequence: Sequence) -> bool:
    """False if no cycle of these launches, or of some of them, could be telling."""
    graphs = sequence.are_graphs()
    return bool(np.count_nonzero(np.bincount(sequence.token)) >= RICH_KERNELS or graphs.any())


def _is_telling(cycle: Cycle, traits: Traits) -> bool:
    return traits.graph or (traits.rich and (traits.waits or traits.hands_over or traits.nested))


def _is_layer(inner: tuple[Cycle, Traits], outer: tuple[Cycle, Traits]) -> bool:
    """A layer can have a loop inside it too. The step around it has many kernels more."""
    traits = inner[1]
    return (
        not (traits.graph or traits.waits or traits.hands_over)
        and outer[0].overlaps(inner[0].begins)
        and outer[0].launches > SAME_STRETCH_SHARE * inner[0].launches
        and outer[1].kernels >= traits.kernels + OUTER_EXTRA_KERNELS
    )


def _lasts(sequence: Sequence, cycle: Cycle, traits: Traits) -> bool:
    """Layers, loading and autotuning repeat too, but not for long, and something follows them."""
    if cycle.turns < _MIN_PLAIN_TURNS:
        return False
    kernels = np.count_nonzero(np.bincount(sequence.token[cycle.begins[0] : cycle.ends[-1]]))
    if not traits.rich and kernels > 2 * cycle.period + FEW_LAUNCHES:
        return False  # Autotuning is trying variants between the same few helpers.
    loading = traits.copies and traits.waits and not traits.rich and not _downloads(sequence, cycle)
    needed_ms = LOADING_LASTS_MS if loading else RICH_LASTS_MS if traits.rich else PLAIN_LASTS_MS
    # Short windows on one part of each step hold a few of its layers apiece.
    windows = 1 + np.count_nonzero(np.diff(sequence.window[cycle.begins]))
    turns_needed = _MIN_PLAIN_TURNS * int(windows)
    edge = _EDGE_PERIODS * cycle.period
    alone = cycle.begins[0] <= edge and cycle.ends[-1] + edge >= len(sequence)
    return (
        cycle.turns * traits.turn_ns >= needed_ms * _MILLISECOND
        or (cycle.turns >= (RICH_LASTS_TURNS if traits.rich else PLAIN_LASTS_TURNS) and not loading)
        or (traits.waits and not loading and 2 * cycle.launches > len(sequence))
        or (bool(alone) and cycle.period > 1 and not loading and cycle.turns >= turns_needed)
    )


def _downloads(sequence: Sequence, cycle: Cycle) -> bool:
    """A download is the one call that counts both as a copy and as a wait."""
    span = sequence.time(np.array([cycle.begins[-1], cycle.ends[-1]]))
    waits = sequence.waits[slice(*np.searchsorted(sequence.waits, span))]
    copies = sequence.copies[slice(*np.searchsorted(sequence.copies, span))]
    return bool(np.isin(waits, copies).any())


def _accumulates(
    sequence: Sequence, inner: Cycle, outer: Cycle, *, named: bool, threaded: bool
) -> bool:
    """Whether `outer` is an optimizer's step, and not logging, evaluation or an epoch."""
    if outer.period < OUTER_PERIOD_RATIO * inner.period:
        return False
    if outer.launches < _PEER_SHARE * inner.launches:
        return False
    at = min(inner.landmarks, key=lambda each: len(each.at) - each.turns).at
    firsts = np.searchsorted(at, outer.begins)
    sizes = np.searchsorted(at, outer.ends) - firsts
    size = median(sizes)
    if not 2 <= size <= _MAX_MICRO_BATCHES or np.mean(sizes == size) < _SAME_SIZE_SHARE:
        return False
    firsts = firsts[(sizes == size) & (firsts + size < len(at))]
    if not len(firsts):
        return False
    edges = at[firsts[len(firsts) // 2] :][: size + 1]
    turns = [sequence.token[edges[turn] : edges[turn + 1]] for turn in range(size)]
    tokens, turns_with = np.unique(
        np.concatenate([np.unique(t) for t in turns]), return_counts=True
    )
    own = np.intersect1d(tokens[turns_with == 1], _in_every_turn(sequence, outer))
    if named and count_optimizers(sequence, tokens[turns_with == size]):
        return False
    if _has_own_backward_pass(sequence, slice(edges[0], edges[-1]), own):
        return False
    if named and count_optimizers(sequence, own):
        return True
    lengths = np.diff(edges)
    if not len(own) or not similar(lengths, inner.period).sum() >= size - 1:
        return False
    # The first micro-batch has no gradients to add to, and so is shorter than the rest.
    # So is the pass over a prompt, but that has kernels of its own, and no backward thread.
    plain = size <= PLAUSIBLE_MICRO_BATCHES and not np.isin(turns[lengths.argmin()], own).any()
    if size > 2 and (threaded or plain) and _is_always_short(at, firsts, size):
        return True
    extra = lengths.max() - lengths.min()
    own_launches = sum(np.count_nonzero(np.isin(turn, own)) for turn in turns)
    if extra < FEW_LAUNCHES or len(own) < 2 or size > PLAUSIBLE_MICRO_BATCHES:
        return False
    if size == 2 and len(own) >= FEW_LAUNCHES and similar(lengths, inner.period).all():
        return True
    return bool(extra <= min(_LAUNCHES_PER_OWN_LAUNCH * own_launches, inner.period))


def _has_own_backward_pass(sequence: Sequence, step: slice, own: Column) -> bool:
    """Then the inner turns are those of a solver, a rollout or an attack, and no micro-batches."""
    threads = sequence.recording.calls.thread[sequence.call[step]]
    return len(np.intersect1d(sequence.token[step][threads != threads[0]], own)) >= FEW_LAUNCHES


def _in_every_turn(sequence: Sequence, cycle: Cycle) -> Column:
    """The tokens that each of the last few turns has."""
    turns = zip(cycle.begins[-_RECENT_TURNS:], cycle.ends[-_RECENT_TURNS:], strict=True)
    found = [np.unique(sequence.token[begin:end]) for begin, end in turns]
    tokens, counts = np.unique(np.concatenate(found), return_counts=True)
    lasting: Column = tokens[counts == len(found)]
    return lasting


def _is_always_short(at: Column, firsts: Column, size: int) -> bool:
    """Whether one micro-batch, in one place, is shorter than the usual one in most steps."""
    lengths = np.diff(at)[firsts[:, None] + np.arange(size)]
    short = lengths + FEW_LAUNCHES <= np.median(lengths, axis=1, keepdims=True)
    return bool((short.mean(axis=0) > _ALWAYS_SHORT_SHARE).any())
