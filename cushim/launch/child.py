"""Run a program so that signals and its end look as they would without us in between."""

import ctypes
import errno
import os
import resource
import shutil
import signal
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from cushim.errors import CushimError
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
        self.exit_status = 127 if number == errno.ENOENT else 126
        if program.endswith(".py") and os.path.isfile(program):
            cure = f"Did you mean `python {program}`?"
        elif shutil.which(program):
            cure = "Check its #! line, and that it is built for this machine."
        elif number == errno.ENOENT and os.path.isfile(program):
            cure = f"Did you mean ./{program}?"
        else:
            cure = "Give a program on PATH, or its path, after cushim's own options."
        reason = "not found" if number == errno.ENOENT else os.strerror(number)
        super().__init__(f"cannot run '{program}': {reason}. {cure}")


def _become(
    command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int], parent: int
) -> NoReturn:
    # A SIGKILL for us is meant for the program, and cannot be passed on by hand.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.execvpe(command[0], list(command), environment)


def _start(
    command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int], witness: Witness
) -> int:
    # With SIGCHLD ignored, the program's status would be thrown away.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reader, writer = high_pipe()
    gate, latch = high_pipe()
    parent = os.getpid()
    pid = os.fork()
    if not pid:
        try:
            signal.signal(signal.SIGCHLD, on_child)
            os.close(latch)
            os.read(gate, 1)
            _become(command, environment, mask, parent)
        except (OSError, ValueError) as error:
            os.write(writer, bytes([getattr(error, "errno", errno.ENOENT)]))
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
) -> int:
    """The program's exit code, or minus its signal. Signals in `relayed` go to `relay` instead.

    Signals stay blocked afterwards, so that a late one cannot change how we end.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN)
    witness = Witness(_TAKEN)
    try:
        pid = _start(command, environment, mask, witness)
        _let_go_of_pipes()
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
