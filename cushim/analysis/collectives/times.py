"""When each of a recording's collectives ran: by its kernel in a window, or else by samples."""

from dataclasses import dataclass

import numpy as np

from cushim.recording.format import Function
from cushim.recording.tables import NO_CALL, NO_KERNEL, Column, Recording

FUNCTIONS = [each.name.lower() for each in Function]


@dataclass(frozen=True)
class Times:
    start: Column
    duration: Column  # of its whole kernel, and 0 unless it is `timed`
    timed: Column
    sampled: Column


def times_of(recording: Recording) -> Times:
    own, kernels = recording.collectives, recording.kernels
    traced = own.kernel != NO_KERNEL
    timed = (own.began > 0) & (own.ended >= own.began)
    start = np.where(timed, own.began, own.time)
    duration = np.where(timed, own.ended - own.began, 0)
    start[traced] = kernels.start[own.kernel[traced]]
    duration[traced] = kernels.duration[own.kernel[traced]]
    return Times(start, duration, timed | traced, ~traced & (timed | recording.watched))


def launches_of(recording: Recording) -> Column:
    """For each collective a number from 0, which those that were launched together share."""
    own = recording.collectives
    by_thread = np.argsort(own.thread, kind="stable")
    time, call, thread = own.time[by_thread], own.call[by_thread], own.thread[by_thread]
    together = (time[1:] == time[:-1]) | (call[1:] == call[:-1]) & (call[1:] != NO_CALL)
    launch = np.zeros(len(own), np.int64)
    launch[by_thread[1:]] = np.cumsum(~together | (thread[1:] != thread[:-1]))
    return launch


def parts_of(recording: Recording, launch: Column) -> Column:
    """Each collective's part of its kernel, by bytes. Receives run beside the rest, not after."""
    own = recording.collectives
    lane = 2 * launch + (own.function == Function.RECEIVE)
    weight = np.maximum(own.bytes, 1)
    parts: Column = weight / np.bincount(lane, weight)[lane]
    return parts
