"""Work that must not change how `wrap` ends, whatever becomes of it."""

import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress

from cushim.memory import is_lack_of_memory, limited
from cushim.text import size

# Python and its libraries take less than the rest of a gigabyte.
MOST_BYTES = 850_000_000
# The summary stops early by itself. This is for a disk or a recording that defeats that.
MOST_SECONDS = 60


class GaveUpError(Exception):
    """The message says why, as the end of a sentence."""


def _within_memory(work: Callable[[], str]) -> str:
    try:
        with limited(MOST_BYTES):
            return work()
    except Exception as error:
        if not is_lack_of_memory(error):
            raise GaveUpError(repr(error)) from None
    raise GaveUpError(f"it ran out of memory, of which it may take {size(MOST_BYTES)}")


def text_from(work: Callable[[], str]) -> str:
    """Runs `work` in a child, with limits on memory and time. Raises `GaveUpError`."""
    reader, writer = os.pipe()
    try:
        pid = os.fork()
    except OSError:
        os.close(reader)
        os.close(writer)
        return _within_memory(work)
    if not pid:
        try:
            os.close(reader)
            try:
                answer = f"+{_within_memory(work)}"
            except GaveUpError as error:
                answer = f"-{error}"
            with open(writer, "wb") as pipe:
                pipe.write(f"{answer}\0".encode(errors="backslashreplace"))
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with open(reader, "rb") as pipe:
            waiting = select.poll()
            waiting.register(pipe, select.POLLIN)
            if not waiting.poll(MOST_SECONDS * 1000):
                raise GaveUpError(f"it took over {MOST_SECONDS} s")
            answer = pipe.read().decode(errors="replace")
    except BaseException:
        # It is not waited for, since a disk may hold it for ever. We are about to end anyway.
        os.kill(pid, signal.SIGKILL)
        raise
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    if not answer.endswith("\0"):
        raise GaveUpError("its process was killed, perhaps for lack of memory")
    if answer.startswith("-"):
        raise GaveUpError(answer[1:-1])
    return answer[1:-1]
