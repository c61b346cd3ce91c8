"""Follow every watched process of a place: find new ones, read them, and let ended ones go."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from cushim.live.hangs import OpenHang, open_hangs
from cushim.live.part import Part, stem_of
from cushim.live.places import Place
from cushim.live.process import TROUBLE_STAYS, Process, State
from cushim.live.reader import Reader
from cushim.recording.chunks import TooShortError, UnreadableError
from cushim.recording.events import Event

POLL_SECONDS = 1.0
# Listing a large folder takes at most this share of the time.
_LISTING_SHARE = 0.1
# So does judging who waits for whom.
_JUDGING_SHARE = 0.2
# Each poll searches recordings' pasts for at most this many seconds.
_SEARCH_SECONDS = 0.25
# A file with an old date is given this long to grow at the start, in case its clock is wrong.
_OLD_FILES_WAIT = 1.5
_LONGEST_START = 5.0
_START_PAUSE = 0.1

_Stamp = tuple[int, int]  # a file's inode and size


class Follower:
    def __init__(self, place: Place, clock: Callable[[], float] = time.monotonic) -> None:
        self.unwatched: set[str] = set()  # recent recordings that were made without watching
        self.file_count = 0
        self._place = place
        self._clock = clock
        self._readers: dict[str, Reader] = {}
        self._stamps: dict[str, _Stamp] = {}  # of the files that are not being read
        self._old: set[str] = set()  # those of them that were passed over for their date
        self._unreadable: dict[str, str] = {}
        self._listing_errors: list[OSError] = []
        self._next_listing = 0.0
        self._turns: deque[str] = deque()
        # While ranks stand still, the verdict also needs the processes that are not shown: those
        # that ended long ago, and those of other hosts' launchers.
        self.wants_verdict = False
        self._is_wide = False
        self._strangers: dict[str, tuple[str, Event]] = {}  # what the place said it does not have
        self._hangs: list[OpenHang] = []
        self._next_judging = 0.0

    @property
    def processes(self) -> list[Process]:
        """One that only its file's date calls silent is left out until that is certain."""
        every = (reader.process for reader in self._shown())
        return [each for each in every if each.is_certain or each.state is State.RUNNING]

    def _shown(self) -> list[Reader]:
        own = (reader for key, reader in self._readers.items() if key not in self._strangers)
        return [each for each in own if not self._is_wide or not each.process.has_left]

    @property
    def anybody_waits(self) -> bool:
        return self._is_wide and any(each.process.log.is_waiting for each in self._readers.values())

    @property
    def can_judge(self) -> bool:
        """False while a live rank may seem dead, or a recorded one missing."""
        return not any(
            each.lacks_collectives
            or each.lacks_incidents
            or (each.log.communicators and not each.is_certain)
            for each in (reader.process for reader in self._readers.values())
        )

    @property
    def hangs(self) -> list[OpenHang]:
        """Those in which a process that is shown has a part."""
        if not self.anybody_waits:
            self._hangs = []
        elif (began := self._clock()) >= self._next_judging and self.can_judge:
            shown = set(self.processes)
            every = open_hangs([reader.process for reader in self._readers.values()])
            self._hangs = [each for each in every if each.processes & shown]
            self._next_judging = began + (self._clock() - began) / _JUDGING_SHARE
        return self._hangs

    @property
    def problems(self) -> list[str]:
        return [
            *(f"cannot read {each.filename}: {each.strerror}" for each in self._listing_errors),
            *self._unreadable.values(),
            *(reader.problem for reader in self._shown() if reader.problem),
        ]

    @property
    def is_searching(self) -> bool:
        """Whether names or open incidents are still being looked for."""
        return any(reader.is_searching for reader in self._readers.values())

    def start(self) -> None:
        """Polls until it is known which processes live, which takes a second or a few."""
        self.poll()
        began = self._clock()
        while (waited := self._clock() - began) < _LONGEST_START:
            is_known = all(reader.process.is_certain for reader in self._readers.values())
            if is_known and waited >= (_OLD_FILES_WAIT if self._old else 0):
                break
            time.sleep(_START_PAUSE)
            self.poll()
        if self._old:
            self.poll(must_list=True)
        while self.is_searching and self._clock() - began < _LONGEST_START:
            self._search_pasts()
        # What was found in the past may have widened the search.
        while self.wants_verdict and self._clock() - began < 2 * _LONGEST_START:
            self.poll()
            if self.can_judge:
                break
            time.sleep(0 if self.is_searching else _START_PAUSE)

    def poll(self, *, must_list: bool = False) -> None:
        for reader in self._readers.values():
            self._read(reader)
        if must_list or self._clock() >= self._next_listing:
            self._list()
        self._search_pasts()
        self._prepare_verdict()
        if not self._is_wide:
            self._let_go()

    def _prepare_verdict(self) -> None:
        strangers = self._strangers.items()
        self._strangers = {key: each for key, each in strangers if not self._place.has(*each)}
        shown = (reader.process for reader in self._shown())
        still = [each for each in shown if each.stands_still and not each.has_left]
        self.wants_verdict = bool(still)
        if still:
            self._search_pasts()
        was_wide, self._is_wide = self._is_wide, any(each.log.communicators for each in still)
        if self._is_wide and not was_wide:
            self._stamps.clear()
            self._old.clear()
            stood_ms = max(each.seconds.latest.get("still_ms", 0) for each in still)
            self._list(oldest=TROUBLE_STAYS + stood_ms / 1000)
            self._search_pasts()

    def _let_go(self) -> None:
        readers = self._readers.items()
        for key in [
            key for key, each in readers if each.process.has_left or key in self._strangers
        ]:
            reader = self._readers.pop(key)
            self._strangers.pop(key, None)
            with suppress(OSError):
                status = reader.part.path.stat()
                self._stamps[str(reader.part.path)] = status.st_ino, status.st_size

    def _read(self, reader: Reader) -> None:
        grew = reader.read()
        reader.process.looked(self._clock(), grew=grew)

    def _search_pasts(self) -> None:
        """The recordings take turns, so that a long search holds up no short one."""
        deadline = time.monotonic() + _SEARCH_SECONDS
        turns = self._turns
        waiting = set(turns)
        turns.extend(key for key in self._readers if key not in waiting)
        while turns and time.monotonic() < deadline:
            key = turns.popleft()
            reader = self._readers.get(key)
            if reader and reader.search_past(for_verdict=self.wants_verdict):
                turns.append(key)

    def _list(self, oldest: float = TROUBLE_STAYS) -> None:
        """A new file is passed over if its date is more than `oldest` seconds ago."""
        began = self._clock()
        self._listing_errors = []
        paths = set(self._place.files(self._listing_errors))
        self.file_count = len(paths)
        self._forget_all_but(paths)
        being_read = {str(each.part.path) for each in self._readers.values() if not each.problem}
        changed: dict[str, float | None] = {}
        for path in paths - being_read:
            with suppress(OSError):
                self._note_change(path, changed, oldest)
        self._next_listing = began + (self._clock() - began) / _LISTING_SHARE
        if changed:
            families = defaultdict(list)
            for path in paths:
                families[stem_of(path)].append(path)
            for stem in sorted({stem_of(path) for path in changed}):
                self._adopt(families[stem], changed)

    def _forget_all_but(self, paths: set[str]) -> None:
        for path in self._stamps.keys() - paths:
            del self._stamps[path]
        self._unreadable = {path: why for path, why in self._unreadable.items() if path in paths}
        self._old &= paths
        self.unwatched &= paths

    def _note_change(self, path: str, changed: dict[str, float | None], oldest: float) -> None:
        """Adds a file that is new with its age, and one that was seen to grow with None."""
        status = os.stat(path)
        before = self._stamps.get(path)
        self._stamps[path] = stamp = status.st_ino, status.st_size
        age = time.time() - status.st_mtime
        if before is None and age > oldest:
            self._old.add(path)
        elif before != stamp or path in self._unreadable:
            self._old.discard(path)
            changed[path] = None if before not in (None, stamp) else age

    def _adopt(self, family: Sequence[str], changed: dict[str, float | None]) -> None:
        """Files of one stem are one recording, unless a process took a name that fell free."""
        recordings: dict[str, list[tuple[Part, Event]]] = defaultdict(list)
        for path in family:
            if found := self._identify(path):
                recordings[found[1].get("id", "")].append(found)
        for key, pairs in recordings.items():
            pairs.sort(key=lambda pair: pair[0].number)
            parts = [part for part, _ in pairs]
            if reader := self._readers.get(key):
                for part in parts:
                    reader.offer(part)
                self._read(reader)
            elif (newest := str(parts[-1].path)) in changed:
                process = Process(pairs[-1][1], self._clock(), changed[newest])
                self._readers[key] = Reader(process, parts)
                if not self._place.has(newest, pairs[-1][1]):
                    self._strangers[key] = newest, pairs[-1][1]

    def _identify(self, path: str) -> tuple[Part, Event] | None:
        self._unreadable.pop(path, None)
        self.unwatched.discard(path)
        try:
            part, header = Part.at(Path(path))
        except TooShortError:
            return None
        except (UnreadableError, OSError) as error:
            if os.path.lexists(path):
                self._unreadable[path] = str(error)
            return None
        if not self._place.has(path, header):
            return (part, header) if self._is_wide and "watch" in header else None
        if "watch" not in header:
            self.unwatched.add(path)
            return None
        return part, header
