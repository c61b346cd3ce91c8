"""Reach this user's measured processes on this host, through their control sockets."""

import os
import re
import socket
import struct
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from cushim.constants import constants_of
from cushim.launch.processes import parent_of
from cushim.recording.events import Event, parse_event

_WAITS = constants_of("main/control.h")


@dataclass(frozen=True)
class Peer:
    address: str
    pid: int
    status: Event  # empty if it did not answer


def _addresses() -> list[str]:
    try:
        table = Path("/proc/net/unix").read_text(errors="replace")
    except OSError:
        return []
    return sorted(set(re.findall(rf" @(cushim-{os.geteuid()}-\d+-[0-9a-f]+)$", table, re.M)))


def _named_pid(address: str) -> int:
    return int(address.split("-")[2])


def _is_our_process(pid: int) -> bool:
    with suppress(OSError):
        return os.stat(f"/proc/{pid}").st_uid == os.geteuid()
    return False


def _send(connection: socket.socket, address: str, request: str, *, waits: bool) -> int | None:
    """The listener's pid. Anyone can take such a name, so the kernel must vouch for its owner.

    Raises `BlockingIOError` if its queue is full.
    """
    # With a timeout of Python's own, connect would not wait for a place.
    turn = struct.pack("ll", 0, _WAITS["CONTROL_TURN_MS"] * 1000)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, turn)
    connection.setblocking(waits)
    connection.connect(f"\0{address}")
    pid, user, _ = struct.unpack(
        "iIi", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    if user != os.geteuid():
        return None
    connection.sendall(request.encode())
    return int(pid) or _named_pid(address)


def _receive(connection: socket.socket, deadline: float) -> Event:
    reply = b""
    with suppress(OSError):
        connection.settimeout(max(deadline - time.monotonic(), 0.01))
        while piece := connection.recv(65536):
            reply += piece
    return parse_event(reply)


def tell(addresses: Sequence[str], request: str) -> list[Peer]:
    """All are asked before any is heard, so that they act together. Those that have ended are
    left out."""
    with ExitStack() as stack:
        asked = []
        turns = deque((address, False) for address in addresses)
        crowded = []
        deadline = time.monotonic() + _WAITS["CONTROL_QUEUE_WAIT_MS"] / 1000
        while turns:
            address, waits = turns.popleft()
            if waits and time.monotonic() > deadline:
                crowded.append(Peer(address, _named_pid(address), {}))
                continue
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            try:
                if pid := _send(connection, address, request, waits=waits):
                    asked.append((address, pid, connection))
                    continue
            except OSError as error:
                if isinstance(error, BlockingIOError) and _is_our_process(_named_pid(address)):
                    turns.append((address, True))
            connection.close()
        deadline = time.monotonic() + _WAITS["CONTROL_ANSWER_WAIT_MS"] / 1000
        peers = [Peer(address, pid, _receive(each, deadline)) for address, pid, each in asked]
    return sorted(peers + crowded, key=lambda peer: peer.pid)


def survey() -> list[Peer]:
    return tell(_addresses(), "status")


def _lineage(pid: int) -> Iterator[int]:
    while pid:
        yield pid
        pid = parent_of(pid)


def job_of(peer: Peer) -> str:
    return peer.status.get("job", "")


def peers_of(pid: int, peers: Sequence[Peer]) -> list[Peer]:
    """That process and its descendants, and the other processes of their jobs."""
    below = [peer for peer in peers if pid in _lineage(peer.pid)]
    jobs = {job_of(peer) for peer in below} - {""}
    return [
        peer
        for peer in peers
        if peer in below or job_of(peer) in jobs or job_of(peer).startswith(f"{pid}-")
    ]


def signal_job(job: str, number: int) -> bool:
    """Fire a job's signal: triggers. False if none of its processes can hear it yet."""
    addresses = [peer.address for peer in survey() if job_of(peer) == job]
    return bool(tell(addresses, f"signal {number}"))
