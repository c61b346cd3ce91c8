"""Workers on this machine. They stay within their share of memory, and end with the command."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from cushim.errors import CushimError
from cushim.memory import limited

_Result = TypeVar("_Result")

# A worker that is killed while it sends a result leaves the pool waiting for the rest of it.
# So workers never get Ctrl-C, and this signal asks them to give up their tasks.
_STOP = signal.SIGUSR1
_ENVIRONMENT = {
    # Otherwise NumPy starts a thread for each core, in each worker.
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise a user's `random.py` in the working folder is run in place of Python's.
    "PYTHONSAFEPATH": "1",
    # If the command is killed, a helper removes the pool's semaphores, and need not say so.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}


class CannotStartError(Exception):
    """The machine refuses another process, a thread, or the semaphores that a pool needs."""


class _Worker:
    """The state of this process, if it is a worker."""

    is_busy = is_stopped = False


def _stop(*_: object) -> None:
    was_stopped, _Worker.is_stopped = _Worker.is_stopped, True
    if _Worker.is_busy and not was_stopped:
        raise KeyboardInterrupt


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _set_up() -> None:
    with suppress(RuntimeError):
        threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(_STOP, _stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [_STOP])


def _run(most_bytes: int | None, task: Callable[..., _Result], *args: Any, **keys: Any) -> _Result:
    try:
        _Worker.is_busy = True
        if _Worker.is_stopped:
            raise KeyboardInterrupt
        with limited(most_bytes):
            return task(*args, **keys)
    finally:
        _Worker.is_busy = False


@contextmanager
def _environment() -> Iterator[None]:
    """`multiprocessing` can give a new process no environment but ours."""
    before = {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ}
    os.environ.update(_ENVIRONMENT)
    try:
        yield
    finally:
        for name in _ENVIRONMENT:
            del os.environ[name]
        os.environ.update(before)


class _Pool(ProcessPoolExecutor):
    def __init__(self, count: int, bytes_each: int | None) -> None:
        # A fork would copy the locks of the thread that draws the progress, in whatever state.
        with _environment():
            super().__init__(count, multiprocessing.get_context("spawn"), _set_up)
        self._bytes_each = bytes_each

    def submit(self, task: Callable[..., _Result], /, *args: Any, **keys: Any) -> Future[_Result]:
        """This is where workers start, and they inherit the blocked signals."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, _STOP])
        try:
            with _environment():
                return super().submit(_run, self._bytes_each, task, *args, **keys)
        except BrokenProcessPool:
            raise
        except (OSError, RuntimeError) as error:
            raise CannotStartError from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def local_pool(count: int, bytes_each: int | None) -> Iterator[Executor]:
    """A task that needs over `bytes_each` gets a `MemoryError`. Raises `CannotStartError`."""
    others = set(multiprocessing.active_children())
    try:
        pool = _Pool(count, bytes_each)
    except (OSError, NotImplementedError) as error:
        raise CannotStartError from error
    try:
        yield pool
    except BrokenProcessPool:
        raise CushimError(
            "a worker process was killed, perhaps for lack of memory. Try again with --jobs 1"
        ) from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            if worker.pid:
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, _STOP)
        # The pool's thread cannot be joined if it could not be started.
        with suppress(RuntimeError):
            pool.shutdown(cancel_futures=True)
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
