"""Whether a recording's process is still at work."""

from contextlib import suppress
from pathlib import Path

from cushim.recording.events import number
from cushim.recording.tables import Recording


def is_running(recording: Recording) -> bool:
    """True only for certain: a process on another host, or another user's, cannot be seen."""
    if recording.events_of("exit"):
        return False
    with suppress(OSError):
        for descriptor in Path(f"/proc/{number(recording.process, 'pid')}/fd").iterdir():
            with suppress(OSError):
                # The kernel gives a writer's link the permission to write, and a reader's not.
                writes = descriptor.lstat().st_mode & 0o200
                if writes and descriptor.readlink() == recording.paths[-1].resolve():
                    return True
    return False
