"""What /proc tells of other processes. One that has ended, or is hidden from us, has nothing."""

import os
import re
from contextlib import suppress
from pathlib import Path

from cushim.recording.format import decode_text
from cushim.recording.secrets import mask_secrets

_STATUS_LINE = re.compile(rb"^(Name|State|PPid|Threads|VmSize|VmLib):\s*(\S*)", re.MULTILINE)


def read(pid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()
    return b""


def every_pid() -> set[int]:
    with suppress(OSError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    return set()


def status_of(pid: int) -> dict[str, str]:
    lines = _STATUS_LINE.findall(read(pid, "status"))
    return {key.decode(): os.fsdecode(value) for key, value in lines}


def parent_of(pid: int) -> int:
    """0 if it has none."""
    fields = read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def is_running(pid: int) -> bool:
    status = status_of(pid)
    # A process whose first thread has ended looks like a zombie.
    return bool(status) and (status["State"] not in "ZX" or int(status.get("Threads", 1)) > 1)


def inherits(pid: int, folder: Path) -> bool:
    """Whether the environment that it started with names this folder."""
    return bytes(folder) in read(pid, "environ")


def command_of(pid: int) -> str:
    return decode_text(mask_secrets(read(pid, "cmdline").rstrip(b"\0")))


def namespace() -> str:
    """A word that is the same wherever pids mean what they mean to us."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.readlink('/proc/self/ns/pid')}"
    return os.uname().nodename
