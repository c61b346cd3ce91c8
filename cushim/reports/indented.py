"""Indented JSON in a fraction of the time and memory that `json.dumps` takes for it.

Before Python 3.14, `indent` turns off the library's C encoder. A list or object that holds no
other needs only a separator with a line break, and the C encoder can write that.
"""

import json
from collections.abc import Callable, Iterator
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
        items = list(_members(value, inner))
    else:
        items = [indented_json(each, inner) for each in value]
    body = f",{inner}".join(items)
    del items
    return f"{opening}{inner}{body}{margin}{closing}"


def _members(value: dict[object, object], margin: str) -> Iterator[str]:
    """Each run of plain values takes one call of the encoder, with the key that follows it."""
    encode = _encoder(margin)
    run: dict[object, object] = {}
    for key, each in value.items():
        if type(each) in _PLAIN:
            run[key] = each
        else:
            run[key] = None
            yield encode(run)[1:].removesuffix("null}") + indented_json(each, margin)
            run = {}
    if run:
        yield encode(run)[1:-1]
