"""Mask the secrets in a recorded command line, by the rule of shim/config/secrets.c."""

import ctypes

from cushim.build_shim.library import own_library
from cushim.errors import CushimError

# A mask is three bytes long, and takes the place of at least one.
_GROWTH = 3


def mask_secrets(command: bytes) -> bytes:
    """Where the shim does not load, all of the arguments are masked."""
    try:
        mask = own_library().cushim_mask_secrets
    except CushimError:
        program, _, arguments = command.partition(b" ")
        return program + b" ***" * bool(arguments)
    masked = ctypes.create_string_buffer(_GROWTH * len(command) + 1)
    mask(command, ctypes.c_size_t(len(command)), masked, ctypes.c_size_t(len(masked)))
    return masked.value
