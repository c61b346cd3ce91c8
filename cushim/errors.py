"""Errors that reach the user as one message, without a traceback."""


class CushimError(Exception):
    """Something the user can mend. The message names the cause and the cure."""

    exit_status = 1


class UsageError(CushimError):
    """The command line is wrong, and nothing has been started."""

    exit_status = 2
