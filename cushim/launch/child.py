"""Run a program so that signals and its end look as they would without us in between."""

import ctypes
import os
import resource
import signal
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from cushim.errors import CushimError, explain_shortage
from cushim.launch import core
from cushim.launch.witness import Witness, high_pipe

_PR_SET_PDEATHSIG = 1
_SI_KERNEL = 0x80
_NOT_OURS_TO_TAKE = {signal.SIGKILL, signal.SIGSTOP, signal.SIGTTIN, signal.SIGTTOU}
_TAKEN = signal.valid_signals() - _NOT_OURS_TO_TAKE
# Python ignores these for itself.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


class CannotRunError(CushimError):
    """With the status that a shell would give."""

    def __init__(self, program: str, number: int) -> None:
        self.exit_status, text = core.explain_execute(program, number)
        super().__init__(text)


class CannotForkError(CushimError):
    """We are short of processes or descriptors, and nothing has been started."""


def _become(command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int]) -> int:
    """Returns an errno if it cannot."""
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return core.execute(command, environment)


def become_program(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Give the program our own place, which takes no further process or descriptor."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    raise CannotRunError(command[0], _become(command, environment, mask))


def _start(
    command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int], witness: Witness
) -> int:
    # With SIGCHLD ignored, the program's status would be thrown away.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    parent = os.getpid()
    ends: list[int] = []
    try:
        ends += high_pipe()
        ends += high_pipe()
        pid = os.fork()
    except OSError as error:
        for end in ends:
            os.close(end)
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        raise CannotForkError(
            f"cannot start a process: {explain_shortage(error) or error}"
        ) from error
    reader, writer, gate, latch = ends
    if not pid:
        try:
            signal.signal(signal.SIGCHLD, on_child)
            os.close(latch)
            os.read(gate, 1)
            # A SIGKILL for us is meant for the program, and cannot be passed on by hand.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if os.getppid() == parent:
                os.write(writer, bytes([_become(command, environment, mask)]))
        finally:
            os._exit(127)
    # Before the fork it would get signals that the program misses, and after the exec miss some.
    witness.start()
    for end in (writer, gate, latch):
        os.close(end)
    with open(reader, "rb") as errors:
        if failure := errors.read():
            os.waitpid(pid, 0)
            raise CannotRunError(command[0], failure[0])
    return pid


def _let_go_of_pipes() -> None:
    """The other ends must see it when the program closes its stdin or stdout."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1):
        os.dup2(null, number)
    if null > 1:
        os.close(null)


def _has_had(info: signal.struct_siginfo, pid: int, witness: Witness) -> bool:
    to_many = witness.also_got(info.si_signo)
    # A terminal signals its whole group, but hangs up on the session's leader alone.
    to_many |= info.si_code == _SI_KERNEL and info.si_signo != signal.SIGHUP
    return info.si_pid in (pid, os.getpid()) or (to_many and os.getpgid(pid) == os.getpgrp())


def run_program(
    command: Sequence[str],
    environment: Mapping[str, str],
    relayed: Collection[int],
    relay: Callable[[int], None],
    started: Callable[[int], None] = lambda _: None,
) -> int:
    """The program's exit code, or minus its signal. Signals in `relayed` go to `relay` instead.

    `started` is given the program's pid. Signals stay blocked afterwards, so that a late one
    cannot change how we end.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN)
    witness = Witness(_TAKEN)
    try:
        pid = _start(command, environment, mask, witness)
        with suppress(OSError):
            _let_go_of_pipes()
        started(pid)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            info = signal.sigwaitinfo(_TAKEN)
            with suppress(OSError):
                if info.si_signo in relayed:
                    relay(info.si_signo)
                    witness.also_got(info.si_signo)
                elif info.si_signo != signal.SIGCHLD and not _has_had(info, pid, witness):
                    os.kill(pid, info.si_signo)
            if info.si_signo == signal.SIGTSTP:
                _deliver(signal.SIGTSTP)
    finally:
        witness.close()
    return os.waitstatus_to_exitcode(ended[1])


def _deliver(number: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def end_like(code: int) -> int:
    """Die of the program's signal, or return the status to exit with."""
    if code >= 0:
        return code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):
        signal.signal(-code, signal.SIG_DFL)
    _deliver(-code)
    # The first process of a container cannot signal itself.
    return 128 - code
