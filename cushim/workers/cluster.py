"""Workers on a Dask cluster that is already running. It is left as it was found."""

import asyncio
import logging
import pkgutil
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from typing import Any

from cushim import __version__
from cushim.errors import CushimError, UsageError
from cushim.text import printable

CONNECT_SECONDS = 5
# A cluster that grows on demand has no worker until some time after it has been given tasks.
WORKERLESS_SECONDS = 60


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._had_workers = time.monotonic()
        # Dask would take a second reading of a growing recording for the first.
        self.executor: Executor = client.get_executor(pure=False)

    def threads(self) -> int:
        """How many tasks it can run at once. Raises `CushimError` if that has long been none."""
        threads: int = sum(self._client.nthreads().values())
        if threads:
            self._had_workers = time.monotonic()
        elif time.monotonic() - self._had_workers > WORKERLESS_SECONDS:
            raise CushimError(
                f"the Dask cluster at {self._address} has had no worker for "
                f"{WORKERLESS_SECONDS} s. Start some with `dask worker {self._address}`"
            )
        return threads


def require_version(version: object, where: str, wanted: str = __version__) -> None:
    """Another version would give other figures, with no sign of it."""
    if version != wanted:
        found = f"has cushim {version}" if isinstance(version, str) else "cannot import cushim"
        raise CushimError(
            printable(f"{where} {found}. Install cushim {wanted} for the scheduler and all workers")
        )


@contextmanager
def dask_cluster(address: str) -> Iterator[Cluster]:
    """Whatever goes wrong with the cluster inside the `with` becomes a `CushimError`."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError(
            f"--scheduler needs Dask ({error}). Install cushim with its extra `dask`, or run "
            "`pip install distributed` for the version that the cluster has"
        ) from None
    shown = printable(address)
    with _quiet():
        client = _connect(distributed, address)
        try:
            _check_versions(client)
            yield Cluster(client, shown)
        except distributed.KilledWorker:
            raise CushimError(
                f"workers of the Dask cluster at {shown} died again and again on the same "
                "recordings. See their logs; they may need more memory, or fewer threads each"
            ) from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise CushimError(
                f"lost the Dask cluster at {shown} ({printable(repr(error))}). "
                "See the scheduler's log, or leave out --scheduler"
            ) from None
        finally:
            # The scheduler drops the tasks of a client that has left.
            with suppress(OSError, TimeoutError):
                client.close(timeout=CONNECT_SECONDS)


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs each cancelled task with a traceback, and warns of its other packages' versions."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        logging.disable(level)


def _connect(distributed: Any, address: str) -> Any:
    # A client waits for ever at a port that takes the connection and says nothing, as that of the
    # dashboard does. One that has failed to start also takes long to close.
    async def knock() -> None:
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, connection_args=security) as peer:
            if "workers" not in (identity := await peer.identity()):
                raise ValueError(f"it is a {identity['type']}")

    try:
        asyncio.run(asyncio.wait_for(knock(), CONNECT_SECONDS))
        return distributed.Client(
            address, timeout=CONNECT_SECONDS, set_as_default=False, name="cushim"
        )
    except Exception as error:  # Its type depends on what is wrong with the address.
        why = str(error) or f"no answer in {CONNECT_SECONDS} s"
        raise CushimError(
            printable(f"cannot reach a Dask scheduler at {address} ({why}). ")
            + "Give the address that `dask scheduler` prints, as tcp://HOST:PORT"
        ) from None


def _check_versions(client: Any) -> None:
    """The question is a function of the standard library, since cushim may not be there."""
    question = (pkgutil.resolve_name, "cushim:__version__")
    try:
        version = client.run_on_scheduler(*question)
    except (ImportError, AttributeError):
        version = None
    require_version(version, "the Dask scheduler")
    for worker, version in client.run(*question, on_error="return").items():
        require_version(version, f"the Dask worker at {worker}")
