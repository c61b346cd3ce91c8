"""Fit kernel names into a width, keeping what tells them apart.

A name loses, until it fits: its return type and parameters; its namespaces; and then its least
telling words. The function's own name goes last.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from cushim.text import ELLIPSIS, cells, clip, printable

_LAMBDA = re.compile(r"::\{lambda\([^{}]*\)#\d+\}(?:::operator\(\)\([^()]*\)(?: const)?)?")
_NAMESPACE = re.compile(r"(?<!\w)\w+::(?=[A-Za-z_(])|\(anonymous namespace\)::")
_TOKEN = re.compile(r"\w+|\W")
_SYLLABLE = re.compile(r"_*[^_]{1,24}|_+")
# Words that many kernels have and that say little about any.
_PLUMBING = re.compile(
    r"gpu_(index_)?kernel\w*|TensorIterator\w*|\w*OffsetCalculator|(Load|Store)With\w*Cast"
    r"|func_wrapper_t|TensorListMetadata|[Aa]rray|operator|lambda|const|unsigned|char"
)
_LONG_WORD = 8


def shorten(names: Sequence[str], width: int) -> list[str]:
    """Printable names of at most `width` cells. Each entry is a kernel, and gets its own name."""
    full = [printable(name) for name in names]
    short = [_simplify(name, width) for name in full]
    families: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(short):
        families[name[:_LONG_WORD]].append(position)
    for family in families.values():
        _fit(short, family, [short[position] for position in family], width)
    # What simplifying took away may be all that some names differ in.
    for family in _alike(short):
        _fit(short, family, [full[position].removeprefix("void ") for position in family], width)
    ordinals = itertools.count(1)
    while alike := _alike(short):
        for position in itertools.chain(*alike):
            suffix = f" #{next(ordinals)}"
            short[position] = clip(short[position], width - len(suffix)) + suffix
    return short


def _alike(names: Sequence[str]) -> list[list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return [family for family in positions.values() if len(family) > 1]


def _simplify(name: str, width: int) -> str:
    if cells(name) <= width:
        return name
    name = without_signature(name)
    if cells(name) <= width:
        return name
    return _NAMESPACE.sub("", _LAMBDA.sub("", name)).replace(" >", ">")


def without_signature(name: str) -> str:
    """`void ns::scale<float>(float*)` becomes `ns::scale<float>`."""
    name = name.removeprefix("void ")
    if not name.endswith(")"):
        return name
    depth = 0
    for position in range(len(name) - 1, 0, -1):
        depth += {")": 1, "(": -1}.get(name[position], 0)
        if depth == 0:
            return name[:position].rstrip()
    return name


def _fit(short: list[str], family: Sequence[int], names: Sequence[str], width: int) -> None:
    """Stores in `short` each of a family's names, cut down with the others in mind."""
    tokens = [_tokens(name, width) for name in names]
    # Numbering a token's occurrences tells <64, 128> from <128, 128>.
    numbered = [_numbered(each) for each in tokens]
    holders: dict[tuple[str, int], set[int]] = defaultdict(set)
    for member, own in enumerate(numbered):
        for token in own:
            holders[token].add(member)
    for member, (position, name) in enumerate(zip(family, names, strict=True)):
        if cells(name) <= width:
            short[position] = name
        else:
            sharers = [holders[token] for token in numbered[member]]
            short[position] = _elide(tokens[member], sharers, width)


def _tokens(name: str, width: int) -> list[str]:
    tokens: list[str] = []
    for token in _TOKEN.findall(name):
        # The first token is always kept, so it must leave room for others.
        longest = width * 2 // 3 if tokens else width // 2
        tokens += _SYLLABLE.findall(token) if len(token) > longest else [token]
    return tokens


def _numbered(tokens: Sequence[str]) -> list[tuple[str, int]]:
    seen: Counter[str] = Counter()
    numbered = []
    for token in tokens:
        seen[token] += 1
        numbered.append((token, seen[token]))
    return numbered


def _elide(tokens: Sequence[str], sharers: Sequence[set[int]], width: int) -> str:
    """`sharers` holds, for each token, the members of the family that also have it."""
    kept: set[int] = set()

    def keep(positions: Iterable[int], limit: int = width) -> bool:
        wanted = kept.union(positions)
        fits = cells(_joined(tokens, wanted)) <= limit
        if fits:
            kept.update(wanted)
        return fits

    if not keep([0]):
        return clip("".join(tokens), width)
    head = 1
    while head < len(tokens) and tokens[head - 1] not in "<(" and keep([head], width * 2 // 5):
        head += 1

    words = [at for at in range(head, len(tokens)) if tokens[at].strip("_")[:1].isalnum()]
    words.sort(key=lambda at: bool(_PLUMBING.fullmatch(tokens[at])))
    telling = [
        at for at in words if len(tokens[at]) >= _LONG_WORD and not _PLUMBING.fullmatch(tokens[at])
    ]
    rivals = set.intersection(*(sharers[at] for at in kept))
    for at in sorted(telling, key=lambda at: len(sharers[at])) + words:
        if len(rivals) > 1 and not rivals <= sharers[at] and keep([at]):
            rivals &= sharers[at]
    for at in [at for at in telling if tokens.index(tokens[at]) == at][:3]:
        keep([at])
    for at in range(len(tokens)):
        if not keep([at]):
            break
    return _joined(tokens, kept)


def _joined(tokens: Sequence[str], kept: set[int]) -> str:
    pieces = []
    following = 0
    for position in sorted(kept):
        pieces.append(tokens[position] if position == following else ELLIPSIS + tokens[position])
        following = position + 1
    return "".join(pieces) + (ELLIPSIS if following < len(tokens) else "")
