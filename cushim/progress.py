"""One line on stderr that says how far long work has come. Only a terminal gets it."""

import contextlib
import shutil
import sys
import threading

from cushim.text import cells, clip, printable

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.2


class Progress:
    """Shown only inside a `with`, which wipes the line before anything else is printed.

    A thread draws it, since one stage of a large recording can take seconds.
    """

    def __init__(self) -> None:
        self._line = "starting"
        self._over = threading.Event()
        self._drawer = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> "Progress":
        if sys.stderr is not None and sys.stderr.isatty():
            self._drawer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._drawer.is_alive():
            self._drawer.join()

    def say(self, text: str, done: int = 0, total: int = 0) -> None:
        self._line = f"{done / total:.0%} {text}" if done else text

    def _draw(self) -> None:
        width, pause = 0, _QUIET_SECONDS
        # Spaces and a carriage return work on any terminal, with no escape sequence.
        with contextlib.suppress(OSError):
            while not self._over.wait(pause):
                room = shutil.get_terminal_size().columns - 1
                line = clip(f"cushim: {printable(self._line)}", room)
                print(line.ljust(width), end="\r", file=sys.stderr, flush=True)
                width, pause = cells(line), _REDRAW_SECONDS
            if width:
                print(" " * width, end="\r", file=sys.stderr, flush=True)


SILENT = Progress()
