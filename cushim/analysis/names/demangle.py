"""C++ names as people wrote them, through the system's own demangler."""

import ctypes
from collections.abc import Callable
from functools import cache

from cushim.recording.format import decode_text

_LIBRARIES = ("libstdc++.so.6", "libc++abi.so.1")


@cache
def _demangler() -> Callable[[bytes], bytes | None] | None:
    for library in _LIBRARIES:
        try:
            function = ctypes.CDLL(library)["__cxa_demangle"]
            break
        except (OSError, AttributeError):
            continue
    else:
        return None
    function.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    function.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]
    free.restype = None

    def call(mangled: bytes) -> bytes | None:
        status = ctypes.c_int()
        address = function(mangled, None, None, ctypes.byref(status))
        if not address:
            return None
        text = ctypes.string_at(address)
        free(address)
        return text

    return call


@cache
def demangle(name: str) -> str:
    """The name itself where it is not mangled, or nothing can demangle it."""
    # The demangler also takes bare types, and would turn a kernel called `f` into `float`.
    if not name.startswith("_Z") or "\0" in name:
        return name
    demangler = _demangler()
    text = demangler(name.encode()) if demangler else None
    return decode_text(text) if text else name


def kernel_name(mangled: str) -> str:
    return demangle(mangled) or "<unnamed>"
