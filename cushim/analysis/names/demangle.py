"""C++ names as people wrote them. shim/dispatch/demangle.h says why another process does this."""

import os
import socket
import threading
import time
from contextlib import suppress
from functools import cache

from cushim.build_shim.folder import PACKAGED
from cushim.constants import constants_of
from cushim.recording.format import decode_text

_MAX_BYTES = constants_of("dispatch/demangle.h")["MAX_DEMANGLED_BYTES"]
# The demangler limits its own time for a name. This is for a machine that does not let it run.
_ANSWER_WAIT = 30
# Once names that cannot be demangled have taken this many seconds, the rest stay mangled too.
_MOST_TIME_WASTED = 5
_SLOW = 0.01


class _Demangler:
    """The process ends when its socket closes, with ours."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wasted = 0.0
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.settimeout(_ANSWER_WAIT)
        with theirs, suppress(OSError):
            actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            program = PACKAGED / "lib" / "cushim-demangler"
            os.posix_spawn(program, [str(program)], _without_preloads(), file_actions=actions)

    def ask(self, name: bytes) -> bytes:
        """The answer is empty if there is none."""
        with self._lock:
            if self._wasted >= _MOST_TIME_WASTED:
                return b""
            began = time.monotonic()
            try:
                self._socket.send(name)
                answer = self._socket.recv(_MAX_BYTES).removesuffix(b"\0")
            except OSError:
                self._wasted, answer = _MOST_TIME_WASTED, b""
            took = time.monotonic() - began
            self._wasted += took if not answer and took > _SLOW else 0
            return answer


def _without_preloads() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


@cache
def _demangler(pid: int) -> _Demangler:
    """A forked child must not read its parent's answers, so each process has its own."""
    return _Demangler()


@cache
def demangle(name: str) -> str:
    """The name itself where it is not mangled, or cannot be demangled within the limits."""
    # The demangler also takes bare types, and would turn a kernel called `f` into `float`.
    if not name.startswith("_Z") or "\0" in name or len(name.encode()) >= _MAX_BYTES:
        return name
    return decode_text(_demangler(os.getpid()).ask(name.encode())) or name


def kernel_name(mangled: str) -> str:
    return demangle(mangled) or "<unnamed>"
