"""Follow a folder, and answer scrapes."""

import errno
import socket
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from cushim.errors import CushimError
from cushim.live.address import Address
from cushim.live.follower import POLL_SECONDS, Follower
from cushim.live.metrics import Metrics
from cushim.live.places import Folder
from cushim.text import printable

_CURES = {
    errno.EADDRINUSE: "Stop the program that has that port, or choose another with --listen.",
    errno.EACCES: "Choose a port above 1023 with --listen.",
}
_OTHER_CURE = "Give --listen one of this host's addresses, or :PORT for all of them."


class _Scrapes(Collector):
    """Scrapes come on threads of their own, and take turns with the polling."""

    def __init__(self, follower: Follower) -> None:
        self.lock = threading.Lock()
        self._metrics = Metrics(follower)

    def collect(self) -> Iterable[Metric]:
        with self.lock:
            return self._metrics.families()


def serve(folder: Path, address: Address) -> NoReturn:
    follower = Follower(Folder(folder))
    scrapes = _Scrapes(follower)
    # An early scrape waits, as an empty answer would end the alerts that are firing.
    with scrapes.lock:
        _say(f"serving the metrics of {folder} at http://{_listen(address, scrapes)}/metrics")
        follower.start()
    said: set[str] = set()
    while True:
        notes = list(_notes(folder, follower))
        for note in notes:
            if note not in said:
                _say(note)
        said = set(notes)
        time.sleep(POLL_SECONDS)
        with scrapes.lock:
            follower.poll()


def _listen(address: Address, collector: Collector) -> Address:
    registry = CollectorRegistry()
    registry.register(collector)
    host = address.host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    try:
        server, _ = start_http_server(address.port, host, registry)
    except OSError as error:
        cure = _CURES.get(error.errno or 0, _OTHER_CURE)
        raise CushimError(f"cannot listen on {address}: {error.strerror}. {cure}") from error
    except UnicodeError as error:
        raise CushimError(f"{address.host} is no host's name. {_OTHER_CURE}") from error
    return Address(host, server.server_port)


def _notes(folder: Path, follower: Follower) -> Iterator[str]:
    if not follower.file_count and not folder.exists():
        yield f"{folder} does not exist yet; waiting for it"
        return
    yield from follower.problems
    if follower.unwatched:
        yield f"{folder} has recordings that give no metrics, as `cushim watch` did not make them"
    if not follower.processes:
        yield f"no watched process is writing to {folder}; waiting for one"


def _say(text: str) -> None:
    print(f"cushim: {printable(text)}", file=sys.stderr, flush=True)
