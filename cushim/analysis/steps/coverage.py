"""Whether steps cover enough of their windows to stand for the program."""

import numpy as np

from cushim.analysis.steps.cycles import median
from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.stored import StoredSequence
from cushim.recording.tables import Column
from cushim.text import counted

# A loop that has only lasted may be any helper's, unless it is most of what the program did.
_PLAIN_SHARE = 0.5
# One with a telling sign may follow any amount of set-up. From its first step on, evaluation can
# take most of the run, but hardly all of it. An update leaves the least room for doubt.
_TELLING_SHARE = 0.25
UPDATING_SHARE = 0.1


def doubt_of_coverage(
    sequence: Sequence | StoredSequence,
    begins: Column,
    ends: Column,
    *,
    telling: bool,
    updates: bool,
) -> str | None:
    windows, firsts = np.unique(sequence.window[begins], return_index=True)
    share = UPDATING_SHARE if updates else _TELLING_SHARE if telling else _PLAIN_SHARE
    since = begins[firsts] if telling else sequence.window_edges(windows, "left")
    whole = _extent(sequence, since, sequence.window_edges(windows, "right"))
    launches, time = _extent(sequence, begins, ends) / whole
    if max(launches, time) >= share:
        return None
    return (
        f"a loop of {counted(median(ends - begins), 'launch')} turned {len(begins):,} times, but "
        f"has only {launches:.0%} of the launches and {time:.0%} of the time"
        + " from then on"
        * telling
    )


def _extent(sequence: Sequence | StoredSequence, begins: Column, ends: Column) -> Column:
    """The launches and the time that these stretches have together."""
    # A stretch lasts until the next launch, if its window has one.
    following = np.minimum(ends, sequence.window_edges(sequence.window[begins], "right") - 1)
    time = (sequence.time(following) - sequence.time(begins)).sum()
    return np.array([(ends - begins).sum(), max(time, 1)])
