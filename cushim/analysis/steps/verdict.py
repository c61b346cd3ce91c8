"""Asks shim/measure/steps/verdict.h, so that both finders of steps decide alike."""

import ctypes
from functools import cache
from typing import NamedTuple

from cushim.analysis.steps.sequence import Sequence
from cushim.build_shim.folder import packaged
from cushim.recording.tables import Column


class InnerTurn(NamedTuple):
    """This and the next have the fields of that header's structs, in their order."""

    launches: int
    kernels: int
    waits: int
    has_graph: bool
    has_layers: bool
    hand_overs: int
    elsewhere: int
    has_optimizer: bool


class OuterTurn(NamedTuple):
    launches: int
    launches_before: int
    waits: int
    hand_overs: int
    elsewhere: int
    own_kernels: int
    own_landmarks: int
    own_elsewhere: int
    own_optimizers: int
    own_graphs: int
    own_repeated_graphs: int
    is_regular: bool


@cache
def _shim() -> ctypes.CDLL:
    library = ctypes.CDLL(str(packaged().core))
    library.cushim_outer_is_step.restype = library.cushim_names_optimizer.restype = ctypes.c_bool
    return library


def outer_is_step(inner: InnerTurn, outer: OuterTurn) -> bool:
    structs = [(ctypes.c_uint32 * len(turn))(*map(int, turn)) for turn in (inner, outer)]
    return bool(_shim().cushim_outer_is_step(*structs))


def names_optimizer(kernel: str) -> bool:
    return bool(_shim().cushim_names_optimizer(kernel.encode()))


def count_optimizers(sequence: Sequence, tokens: Column) -> int:
    names = sequence.recording.names
    return sum(names_optimizer(names[token]) for token in tokens[tokens < len(names)].tolist())
