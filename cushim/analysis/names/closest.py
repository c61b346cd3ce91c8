"""Which names come closest to a pattern that matched none of them."""

import re
from collections.abc import Sequence

import numpy as np

from cushim.recording.tables import Column

# What is left of a glob or a regular expression once its operators are gone.
_OPERATORS = re.compile(r"\\[A-Za-z]|\[[^\]]*\]|\{[\d,]*\}|[\\.*?+^$|()]")
_MAX_FRAGMENT = 64


def closest(pattern: str, names: Sequence[str], count: int) -> list[tuple[str, str]]:
    """The best `count` names, each with the word in it that comes closest to the pattern.

    A name's distance is the fewest edits that make the pattern's literal text a fragment of it.
    """
    if not names:
        return []
    literals = [text[:_MAX_FRAGMENT] for text in _OPERATORS.split(pattern) if text] or [" "]
    literals.sort(key=len)
    # The gaps between the names are too wide for a match to gain by reaching across one.
    gap = "\0" * len(literals[-1])
    text = _code_points("".join(name + gap for name in names))
    firsts = np.cumsum([0, *(len(name) + len(gap) for name in names[:-1])])
    distances = np.zeros(len(names), np.int64)
    for literal in literals:
        edits = _edits_ending_at(_code_points(literal), text)
        distances += np.minimum.reduceat(edits, firsts)

    best = sorted(range(len(names)), key=lambda at: (distances[at], len(names[at])))[:count]
    ends = [int(edits[firsts[at] :][: len(names[at]) + 1].argmin()) for at in best]
    return [(names[at], _word_at(names[at], end)) for at, end in zip(best, ends, strict=True)]


def _code_points(text: str) -> Column:
    """Only ASCII is put in lower case, since `str.lower` can change a text's length."""
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    return np.where((points >= ord("A")) & (points <= ord("Z")), points | 0x20, points)


def _edits_ending_at(literal: Column, text: Column) -> Column:
    """Sellers' approximate search, one row of the edit matrix at a time."""
    steps = np.arange(len(text) + 1, dtype=np.int32)
    row = np.zeros(len(text) + 1, np.int32)
    for done, char in enumerate(literal, start=1):
        row[1:] = np.minimum(row[:-1] + (text != char), row[1:] + 1)
        row[0] = done
        row = np.minimum.accumulate(row - steps) + steps
    return row[1:]


def _word_at(name: str, position: int) -> str:
    words = (word for word in re.finditer(r"\w+", name) if word.end() > position)
    return next((word[0] for word in words), "")
