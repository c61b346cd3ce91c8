"""The shim's own parser and library search, so that the command line and the proxy agree."""

import ctypes
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from cushim.build_shim.folder import packaged
from cushim.errors import CushimError, UsageError

_BUFFER_BYTES = 4096  # at least PATH_MAX and the shim's ERROR_BYTES


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(packaged().core))
    except OSError as error:
        raise CushimError(
            f"cushim's own library does not load: {error}. Install cushim again, on this machine."
        ) from error
    library.cushim_first_trigger_length.restype = ctypes.c_size_t
    return library


def _ask(function: str, *arguments: object) -> tuple[bool, str]:
    """Call one of the functions that return a truth and write a text."""
    call = getattr(_library(), function)
    call.restype = ctypes.c_bool
    text = ctypes.create_string_buffer(_BUFFER_BYTES)
    encoded = (os.fsencode(each) if isinstance(each, str) else each for each in arguments)
    return call(*encoded, text), os.fsdecode(text.value)


def check_trigger(text: str, *, stops: bool) -> str:
    """The entry point of a call: trigger, or the number of a signal: trigger."""
    valid, detail = _ask("cushim_check_trigger", text, ctypes.c_bool(stops))
    if not valid:
        raise UsageError(detail)
    return detail


def check_variable(name: str, value: str, given_as: str) -> None:
    valid, error = _ask("cushim_check_variable", name, value)
    if not valid:
        raise UsageError(f"{given_as}: {error}")


def split_triggers(value: str) -> Iterator[str]:
    rest = os.fsencode(value)
    while rest := rest.lstrip(b" \n"):
        length = _library().cushim_first_trigger_length(rest, ctypes.c_bool("\n" in value))
        yield os.fsdecode(rest[:length])
        rest = rest[length + 1 :]


def names_entry_point(name: str, symbol: str) -> bool:
    return _ask("cushim_names_entry_point", name, symbol)[0]


def is_real_library(path: Path | str) -> bool:
    """Whether it is a library for this machine, and not a proxy."""
    return _ask("cushim_is_real_library", str(path))[0]


def find_library(name: str) -> Path | None:
    """The file that the loader would take for this name, proxies aside."""
    found, path = _ask("cushim_find_library", (ctypes.c_char_p * 2)(os.fsencode(name), None))
    return Path(path).absolute() if found else None
