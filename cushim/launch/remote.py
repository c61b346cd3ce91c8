"""Reach this user's measured processes on this host, through their control sockets."""

import os
import re
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from cushim.recording.events import Event, parse_event

_ANSWER_WAIT = 3.0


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


def _send(connection: socket.socket, address: str, request: str) -> int | None:
    """The listener's pid. Anyone can take such a name, so the kernel must vouch for its owner."""
    connection.settimeout(_ANSWER_WAIT)
    connection.connect(f"\0{address}")
    pid, user, _ = struct.unpack(
        "iIi", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    if user != os.geteuid():
        return None
    connection.sendall(request.encode())
    return int(pid or address.split("-")[2])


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
        for address in addresses:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(OSError):
                if pid := _send(connection, address, request):
                    asked.append((address, pid, connection))
        deadline = time.monotonic() + _ANSWER_WAIT
        peers = [Peer(address, pid, _receive(each, deadline)) for address, pid, each in asked]
    return sorted(peers, key=lambda peer: peer.pid)


def survey() -> list[Peer]:
    return tell(_addresses(), "status")


def _lineage(pid: int) -> Iterator[int]:
    with suppress(OSError):
        while pid:
            yield pid
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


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
