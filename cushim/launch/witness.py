"""Tell a signal for the whole group or job, which the program has had, from one for us alone."""

import fcntl
import os
import resource
import select
import signal
from collections.abc import Collection
from contextlib import ExitStack, suppress

# A job's manager may signal its processes one by one.
_SENDER_WAIT_MS = 30
_ANSWER_WAIT_MS = 10_000


def high_pipe() -> tuple[int, int]:
    """A pipe that does not take the place of a closed stdin, stdout or stderr."""
    ends = os.pipe()
    with ExitStack() as on_failure:
        try:
            reader = fcntl.fcntl(ends[0], fcntl.F_DUPFD_CLOEXEC, 3)
            on_failure.callback(os.close, reader)
            writer = fcntl.fcntl(ends[1], fcntl.F_DUPFD_CLOEXEC, 3)
        finally:
            for end in ends:
                os.close(end)
        on_failure.pop_all()
    return reader, writer


class Witness:
    """An idle `cat` beside the program. A signal that ends it was not for us alone."""

    def __init__(self, signals: Collection[int]) -> None:
        self._signals = signals
        self._pid: int | None = None
        self._ends: tuple[int, ...] = ()

    def start(self) -> None:
        with suppress(OSError):
            its_input, self._question = self._ends = high_pipe()
            self._answer, its_output = high_pipe()
            self._ends += (self._answer,)
            actions = [
                (os.POSIX_SPAWN_DUP2, its_input, 0),
                (os.POSIX_SPAWN_DUP2, its_output, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            try:
                self._pid = os.posix_spawnp(
                    "cat", ["cat"], {}, file_actions=actions, setsigmask=(), setsigdef=self._signals
                )
            finally:
                os.close(its_output)
            resource.prlimit(self._pid, resource.RLIMIT_CORE, (0, 0))
        if not self._pid:
            self.close()

    def also_got(self, number: int) -> bool:
        if not self._pid:
            return False
        # On a busy machine it may not have run yet. It cannot echo with a fatal signal pending.
        if not self._stirs_within(_SENDER_WAIT_MS):
            os.kill(self._pid, signal.SIGCONT)
            os.write(self._question, b".")
        if not self._stirs_within(_ANSWER_WAIT_MS) or os.read(self._answer, 64):
            return False
        status = os.waitpid(self._pid, 0)[1]
        self._pid = None
        self.close()
        self.start()
        return os.waitstatus_to_exitcode(status) == -number

    def _stirs_within(self, milliseconds: int) -> bool:
        watch = select.poll()
        watch.register(self._answer, select.POLLIN)
        return bool(watch.poll(milliseconds))

    def close(self) -> None:
        for end in self._ends:
            os.close(end)
        self._ends = ()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            self._pid = None
