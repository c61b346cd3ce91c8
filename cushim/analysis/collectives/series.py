"""A process's collectives in the order in which other ranks have them too."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cushim.analysis.collectives.timings import FUNCTION_BITS, Channel, Series
from cushim.recording.collectives import Communicator
from cushim.recording.format import COLLECTIVE_IN_ORDER, Function
from cushim.recording.tables import Collectives, Column


@dataclass(frozen=True)
class Arranged:
    rows: Column  # in Collectives, by channel, function and sequence number
    series: list[Series]
    stands_for: Column  # for each collective, in the recording's order
    launched: int  # up to the last that has a record, by the sequence numbers


def arrange(
    own: Collectives, communicators: Mapping[int, Communicator], timed: Column, watched: bool
) -> Arranged:
    receives = own.function == Function.RECEIVE
    with_peer = receives | (own.function == Function.SEND)
    peers = np.where(with_peer, 1 + 2 * own.peer.astype(np.uint32).astype(np.int64) + receives, 0)
    # NCCL numbers each function's collectives apart, and so each is a count of its own.
    counts = (own.communicator.astype(np.int64) << 34 | peers) << FUNCTION_BITS | own.function
    rows = np.lexsort((own.sequence, counts))
    counts, sequence = counts[rows], own.sequence[rows].astype(np.int64)

    stands_for = np.zeros(len(own))
    known = timed[rows]
    stands_for[rows[known]] = _weights(counts[known], sequence[known]) if watched else 1
    edges = [0, *(np.flatnonzero(np.diff(counts >> FUNCTION_BITS)) + 1).tolist(), len(rows)]
    series = []
    for start, end in pairwise(edges):
        first = rows[start]
        key, rank, size, _ = communicators[int(own.communicator[first])]
        ends = (int(own.peer[first]), rank) if receives[first] else (rank, int(own.peer[first]))
        channel = Channel(key, *ends) if with_peer[first] else Channel(key)
        in_order = bool((own.flags[rows[start:end]] & COLLECTIVE_IN_ORDER).all())
        weight = float(stands_for[rows[start:end]].sum())
        series.append(Series(channel, rank, size, slice(start, end), in_order, weight))
    lasts = np.append(counts[1:] != counts[:-1], True)
    return Arranged(rows, series, stands_for, int((sequence[lasts] + 1).sum()))


def _weights(counts: Column, sequence: Column) -> Column:
    """A run of consecutive numbers stands for itself, and for those that are missing before it."""
    if not len(counts):
        return np.zeros(0)
    same = counts[1:] == counts[:-1]
    missing = np.append(0, np.where(same, np.maximum(np.diff(sequence) - 1, 0), 0))
    run = np.cumsum((missing > 0) | np.append(False, ~same))
    weights: Column = (1 + np.bincount(run, missing) / np.bincount(run))[run]
    return weights
