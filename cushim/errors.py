"""Errors that reach the user as one message, without a traceback."""

import errno

_SHORTAGES = {
    errno.ENOSPC: "Free some space or inodes; `df` and `df -i` show which.",
    errno.EDQUOT: "Free some of your quota.",
    errno.EMFILE: "Raise `ulimit -n`.",
    errno.ENFILE: "The machine has too many open files.",
    errno.EAGAIN: "Raise `ulimit -u`, or the container's limit on processes.",
    errno.ENOMEM: "Free some memory.",
}


class CushimError(Exception):
    """Something the user can mend. The message names the cause and the cure."""

    exit_status = 1


class UsageError(CushimError):
    """The command line is wrong, and nothing has been started."""

    exit_status = 2


def explain_shortage(error: OSError) -> str | None:
    """The cause and the cure, if the machine is short of something."""
    cure = _SHORTAGES.get(error.errno or 0)
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror}. {cure}" if cure else None
