"""The shim that came with cushim, loaded for the rules that C and Python share."""

import ctypes
from functools import cache

from cushim.build_shim.folder import packaged
from cushim.errors import CushimError


@cache
def own_library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(packaged().core))
    except OSError as error:
        raise CushimError(
            f"cushim's own library does not load: {error}. Install cushim again, on this machine."
        ) from error
