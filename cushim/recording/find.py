"""Find recordings under the paths that a user gave, and put each one's parts together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cushim.errors import CushimError
from cushim.recording.chunks import TooShortError, UnreadableError
from cushim.recording.events import Event, number, optional_number
from cushim.recording.format import SUFFIX
from cushim.recording.header import require_process
from cushim.recording.packed import GZIP_SUFFIX, needs_unpacking

_FILE_NAME = re.compile(
    rf"(.*?)(?:\.part(\d+))?{re.escape(SUFFIX)}(?:{re.escape(GZIP_SUFFIX)})?", re.DOTALL
)


@dataclass(frozen=True)
class Part:
    path: Path
    process: Event


@dataclass
class Source:
    """One recording's readable parts, oldest first, and what is wrong with its other parts."""

    parts: list[Part] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


@dataclass
class Found:
    """`sources` are ordered by rank, host and pid. `problems` name what could not be read."""

    sources: list[Source] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def find(paths: Sequence[Path]) -> Found:
    """Reads only first events. Raises `CushimError` for a path that does not exist."""
    found = Found()
    # Following a path looks at each of its folders, which is slow on a shared file system.
    real_folder = cache(os.path.realpath)
    files: dict[str, Path] = {}
    for path in paths:
        for file in _files_of(path, found.problems):
            real = os.path.join(real_folder(file.parent), file.name)
            files.setdefault(os.path.realpath(real) if os.path.islink(real) else real, file)
    families: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for file in files.values():
        families[real_folder(file.parent), _stem_and_part(file)[0]].append(file)
    for family in families.values():
        in_order = sorted(family, key=lambda file: (_stem_and_part(file), file.name))
        _add_family(in_order, found)
    found.sources.sort(key=_order)
    return found


def _stem_and_part(path: Path) -> tuple[str, int]:
    match = _FILE_NAME.fullmatch(path.name)
    return (match[1], int(match[2] or 1)) if match else (path.name, 1)


def _files_of(path: Path, problems: list[str]) -> list[Path]:
    try:
        path.stat()
    except FileNotFoundError:
        # The oldest part may have been deleted since it was named.
        if siblings := _siblings(path):
            return siblings
        raise CushimError(f"{path} does not exist") from None
    except OSError as error:
        raise CushimError(f"cannot read {path}: {error.strerror}") from error
    if not path.is_dir():
        return [path, *_siblings(path)]

    errors: list[OSError] = []
    every = sorted(_walk(path, errors))
    files = [file for file in every if _FILE_NAME.fullmatch(file.name)]
    problems += [f"cannot read {error.filename}: {error.strerror}" for error in errors]
    archives = [file for file in every if needs_unpacking(file.name)]
    problems += [
        f"{each} is packed; unpack it first" for each in archives if each.stem.endswith(SUFFIX)
    ]
    if not files and not errors:
        why = (
            f"if {archives[0].name} has some, unpack it first"
            if archives
            else "a process writes one only if it initialises CUDA through the proxy"
        )
        problems.append(f"{path} holds no recording (*{SUFFIX}); {why}")
    return files


def _walk(top: Path, errors: list[OSError]) -> Iterator[Path]:
    """Follows links, but enters no folder twice, and none that holds `top`."""
    seen = {str(above) for above in Path(os.path.realpath(top)).parents}
    for folder, below, names in os.walk(top, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below.sort(key=lambda name: (os.path.islink(os.path.join(folder, name)), name))
        yield from (Path(folder, name) for name in names)


def _siblings(path: Path) -> list[Path]:
    if not _FILE_NAME.fullmatch(path.name):
        return []
    stem = _stem_and_part(path)[0]
    try:
        names = os.listdir(path.parent)
    except OSError:
        return []
    alike = (name for name in names if name.startswith(stem) and _FILE_NAME.fullmatch(name))
    return [file for file in map(path.with_name, alike) if _stem_and_part(file)[0] == stem]


def _add_family(files: list[Path], found: Found) -> None:
    """Files of one stem are one recording, unless a later process took a name that fell free."""
    sources: dict[str, Source] = defaultdict(Source)
    errors: list[str] = []
    for file in files:
        try:
            process = require_process(file)
        except UnreadableError as error:
            just_begun = isinstance(error, TooShortError) and file == files[-1] and sources
            just_deleted = file != files[-1] and not os.path.lexists(file)
            if not just_begun and not just_deleted:
                errors.append(str(error))
        else:
            parts = sources[process.get("id", "")].parts
            # `gzip --keep` leaves a file beside its packed copy.
            if not (parts and file.name == parts[-1].path.name + GZIP_SUFFIX):
                parts.append(Part(file, process))
    found.sources += sources.values()
    if len(sources) == 1:
        found.sources[-1].damage += errors
    else:
        found.problems += errors


def _order(source: Source) -> tuple[bool, int, str, int, int]:
    process = source.parts[0].process
    return (
        optional_number(process, "rank") is None,
        number(process, "rank"),
        process.get("host", ""),
        number(process, "pid"),
        number(process, "wall_ns"),
    )
