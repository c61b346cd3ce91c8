"""Show a follower's screen, once or until the user leaves."""

import io
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live

from cushim.live.follower import POLL_SECONDS, Follower
from cushim.live.screen import screen

_PIPE_WIDTH = 120


def show(follower: Follower, *, once: bool, before_poll: Callable[[], None]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    is_terminal = bool(sys.stdout) and sys.stdout.isatty()
    console = Console(width=None if is_terminal else _PIPE_WIDTH)
    if once or not is_terminal or console.is_dumb_terminal:
        # The shell's prompt takes a line.
        height = max(console.height - 1, 1) if is_terminal else None
        with console.capture() as captured:
            console.print(screen(follower, console, height))
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _keyboard() as keys, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(screen(follower, console, console.height), refresh=True)
            if select.select(keys, [], [], POLL_SECONDS)[0]:
                typed = os.read(keys[0], 64)
                if not typed or b"q" in typed.lower():
                    return
            before_poll()
            follower.poll()


@contextmanager
def _keyboard() -> Iterator[list[int]]:
    """The descriptor of the keyboard, if there is one, which meanwhile gives keys unechoed."""
    if not os.isatty(0):
        yield []
        return
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        yield [0]
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, before)
