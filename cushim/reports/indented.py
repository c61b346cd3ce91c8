"""Indented JSON in a fraction of the time and memory that `json.dumps` takes for it.

Before Python 3.14, `indent` turns off the library's C encoder. A list or object that holds no
other needs only a separator with a line break, and the C encoder can write that.
"""

import json
from collections.abc import Callable
from functools import cache

_INDENT = "  "
_PLAIN = {str, int, float, bool, type(None)}


@cache
def _encoder(margin: str) -> Callable[[object], str]:
    return json.JSONEncoder(separators=(f",{margin}", ": "), allow_nan=False).encode


def indented_json(value: object, margin: str = "\n") -> str:
    """Equals `json.dumps(value, indent=2, allow_nan=False)`."""
    inner = margin + _INDENT
    encode = _encoder(inner)
    if not value or not isinstance(value, dict | list | tuple):
        return encode(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    if _PLAIN.issuperset(map(type, value.values() if isinstance(value, dict) else value)):
        items = [encode(value)[1:-1]]
    elif isinstance(value, dict):
        items = [
            f"{encode(key if isinstance(key, str) else encode(key))}: {indented_json(each, inner)}"
            for key, each in value.items()
        ]
    else:
        items = [indented_json(each, inner) for each in value]
    body = f",{inner}".join(items)
    del items
    return f"{opening}{inner}{body}{margin}{closing}"
