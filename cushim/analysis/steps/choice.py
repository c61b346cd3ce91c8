"""Which cycle of a sequence is the step. shim/measure/steps/ weighs the same evidence live."""

import re
from dataclasses import dataclass

import numpy as np

from cushim.analysis.steps.cycles import (
    RICH_KERNELS,
    Cycle,
    Traits,
    find_cycles,
    median,
    similar,
    traits_of,
)
from cushim.analysis.steps.sequence import Sequence
from cushim.recording.tables import Column

_OPTIMIZER = re.compile(r"multi_tensor_apply|adam|sgd|optimizer", re.IGNORECASE)
_MAX_MICRO_BATCHES = 256
# With more than this, extra kernels alone are as likely to be logging as an optimizer.
_PLAUSIBLE_MICRO_BATCHES = 8
_FEW_LAUNCHES = 4
_MIN_PLAIN_TURNS = 7
_MILLISECOND = 1_000_000


@dataclass(frozen=True)
class Choice:
    step: Cycle
    inner: Cycle  # the micro-batch, or the step itself
    telling: bool  # it has more to show than that it went on


def choose(sequence: Sequence, *, named: bool) -> Choice | None:
    """`named` says that tokens are still names."""
    cycles = [(cycle, traits_of(sequence, cycle)) for cycle in find_cycles(sequence)]
    cycles = [(cycle, traits) for cycle, traits in cycles if traits.whole and _is_no_fluke(cycle)]
    telling = [(cycle, traits) for cycle, traits in cycles if _is_telling(cycle, traits)]
    telling = [each for each in telling if not any(_is_layer(each, other) for other in telling)]
    lasting = [(cycle, traits) for cycle, traits in cycles if _lasts(sequence, cycle, traits)]
    if not (telling or lasting):
        return None
    # Time alone would favour a few slow turns of warm-up, and turns alone evaluation.
    most = max(cycle.turns for cycle, _ in telling or lasting)
    main, _ = max(
        telling or lasting,
        key=lambda each: (4 * each[0].turns >= most, each[0].turns * each[1].turn_ns),
    )
    peers = [
        cycle
        for cycle, _ in telling or lasting
        if main.overlaps(cycle.begins) and 2 * cycle.launches > main.launches
    ]
    inner = min([main, *peers], key=lambda cycle: cycle.period)
    for outer, traits in sorted(cycles, key=lambda each: each[0].period):
        if _accumulates(sequence, inner, outer, named=named, threaded=traits.hands_over):
            return Choice(outer, inner, bool(telling))
    return Choice(inner, inner, bool(telling))


def choose_unnamed(sequence: Sequence) -> Choice | None:
    """Without kernels' names, only a cycle that is exact, waits and holds most launches will do."""
    exact = [
        cycle
        for cycle in find_cycles(sequence)
        if cycle.period > 1
        and _exact_turns(cycle) * cycle.period > 0.7 * len(sequence)
        and _exact_turns(cycle) > 0.8 * cycle.turns
        and cycle.ends[-1] + 2 * cycle.period > 0.95 * len(sequence)
        and traits_of(sequence, cycle).waits
    ]
    step = min(exact, key=lambda cycle: cycle.period, default=None)
    return Choice(step, step, telling=False) if step else None


def _exact_turns(cycle: Cycle) -> int:
    return int(np.count_nonzero(cycle.ends - cycle.begins == cycle.period))


def _is_no_fluke(cycle: Cycle) -> bool:
    """Among thousands of kernels, a few come back at about one distance by chance."""
    if _exact_turns(cycle) >= max(2, cycle.turns / 2):
        return True
    regular = [each.turns for each in cycle.landmarks if each.turns > 0.7 * (len(each.at) - 1)]
    return sum(regular) >= 16 and (
        max(regular) >= _MIN_PLAIN_TURNS or 2 * len(regular) > len(cycle.landmarks)
    )


def may_tell(sequence: Sequence) -> bool:
    """False if no cycle of these launches, or of some of them, could be telling."""
    graphs = sequence.is_graph[sequence.recording.calls.entry[sequence.call]]
    return bool(np.count_nonzero(np.bincount(sequence.token)) >= RICH_KERNELS or graphs.any())


def _is_telling(cycle: Cycle, traits: Traits) -> bool:
    return traits.graph or (traits.rich and (traits.waits or traits.hands_over or traits.nested))


def _is_layer(inner: tuple[Cycle, Traits], outer: tuple[Cycle, Traits]) -> bool:
    """A layer can hold a loop too. The step around it has many kernels more."""
    traits = inner[1]
    return (
        not (traits.graph or traits.waits or traits.hands_over)
        and outer[0].overlaps(inner[0].begins)
        and outer[0].launches > 0.9 * inner[0].launches
        and outer[1].kernels >= traits.kernels + 2 * _FEW_LAUNCHES
    )


def _lasts(sequence: Sequence, cycle: Cycle, traits: Traits) -> bool:
    """Layers, loading and autotuning repeat too, but not for long, and something follows them."""
    if cycle.turns < _MIN_PLAIN_TURNS:
        return False
    kernels = np.count_nonzero(np.bincount(sequence.token[cycle.begins[0] : cycle.ends[-1]]))
    if not traits.rich and kernels > 2 * cycle.period + _FEW_LAUNCHES:
        return False  # candidates being tried, between the same few helpers
    loading = traits.copies and traits.waits and not traits.rich and not _downloads(sequence, cycle)
    needed_ns = (2000 if loading else 250 if traits.rich else 100) * _MILLISECOND
    # Short windows on one part of each step hold a few of its layers apiece.
    windows = 1 + np.count_nonzero(np.diff(sequence.window[cycle.begins]))
    turns_needed = _MIN_PLAIN_TURNS * int(windows)
    alone = cycle.begins[0] <= 2 * cycle.period and cycle.ends[-1] + 2 * cycle.period >= len(
        sequence
    )
    return (
        cycle.turns * traits.turn_ns >= needed_ns
        or (cycle.turns >= (256 if traits.rich else 4096) and not loading)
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
    if outer.period < 1.5 * inner.period or 4 * outer.launches < 2 * inner.launches:
        return False
    at = min(inner.landmarks, key=lambda each: len(each.at) - each.turns).at
    firsts = np.searchsorted(at, outer.begins)
    sizes = np.searchsorted(at, outer.ends) - firsts
    size = median(sizes)
    if not 2 <= size <= _MAX_MICRO_BATCHES or np.mean(sizes == size) < 0.75:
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
    if named and _has_optimizer(sequence, tokens[turns_with == size]):
        return False
    if named and _has_optimizer(sequence, own):
        return True
    lengths = np.diff(edges)
    if not len(own) or not similar(lengths, inner.period).sum() >= size - 1:
        return False
    # The first micro-batch has no gradients to add to, and so is shorter than the rest.
    # So is the pass over a prompt, but that has kernels of its own, and no backward thread.
    plain = size <= _PLAUSIBLE_MICRO_BATCHES and not np.isin(turns[lengths.argmin()], own).any()
    if size > 2 and (threaded or plain) and _is_always_short(at, firsts, size):
        return True
    extra = lengths.max() - lengths.min()
    own_launches = sum(np.count_nonzero(np.isin(turn, own)) for turn in turns)
    if extra < _FEW_LAUNCHES or len(own) < 2 or size > _PLAUSIBLE_MICRO_BATCHES:
        return False
    if size == 2 and len(own) >= _FEW_LAUNCHES and similar(lengths, inner.period).all():
        return True
    # Evaluation adds launches too, but mostly of kernels that every turn has.
    return bool(extra <= min(2 * own_launches, inner.period))


def _in_every_turn(sequence: Sequence, cycle: Cycle) -> Column:
    """Tokens of the last few turns. A kernel that a passing shape needed is not among them."""
    turns = zip(cycle.begins[-4:], cycle.ends[-4:], strict=True)
    found = [np.unique(sequence.token[begin:end]) for begin, end in turns]
    tokens, counts = np.unique(np.concatenate(found), return_counts=True)
    lasting: Column = tokens[counts == len(found)]
    return lasting


def _is_always_short(at: Column, firsts: Column, size: int) -> bool:
    """Whether one micro-batch, in one place, is shorter than the usual one in most steps."""
    lengths = np.diff(at)[firsts[:, None] + np.arange(size)]
    short = lengths + _FEW_LAUNCHES <= np.median(lengths, axis=1, keepdims=True)
    return bool((short.mean(axis=0) > 0.9).any())


def _has_optimizer(sequence: Sequence, tokens: Column) -> bool:
    names = sequence.recording.names
    return any(_OPTIMIZER.search(names[token]) for token in tokens[tokens < len(names)].tolist())
