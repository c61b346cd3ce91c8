"""Protocol Buffers' encoding, for a whole column of messages at once.

The protobuf library takes microseconds for each message, and a large trace has tens of millions.
Here a column of numbers is padded to one width, as the encoding allows, so that a block's messages
are the rows of one byte matrix.
"""

import numpy as np

from cushim.recording.tables import Column

# A part is either bytes that every message has, or a matrix with a row for each message.
Parts = list[bytes | Column]

_VARINT, _FIXED64, _BYTES = 0, 1, 2


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def _tag(field: int, wire_type: int) -> bytes:
    return _varint(field << 3 | wire_type)


def number(field: int, value: int | Column) -> Parts:
    if isinstance(value, int):
        return [_tag(field, _VARINT), _varint(value)]
    values = value.astype(np.uint64)
    width = len(_varint(int(values.max(initial=0))))
    digits = np.empty((len(values), width), np.uint8)
    for place in range(width):
        digits[:, place] = values
        values >>= np.uint64(7)
    digits[:, :-1] |= 0x80
    return [_tag(field, _VARINT), digits]


def fixed64(field: int, values: Column) -> Parts:
    """Takes 64-bit integers or doubles."""
    return [_tag(field, _FIXED64), np.ascontiguousarray(values).view(np.uint8).reshape(-1, 8)]


def text(field: int, value: str) -> Parts:
    return message(field, [value.encode()])


def message(field: int, *fields: Parts) -> Parts:
    parts = [part for each in fields for part in each]
    return [_tag(field, _BYTES), _varint(sum(map(_width, parts))), *parts]


def encode(parts: Parts) -> bytes:
    """All the messages, one after another."""
    return _matrix(parts).tobytes()


def encode_either(choice: Column, if_true: Parts, if_false: Parts) -> bytes:
    """Each message in one of two forms, of which the first is not the shorter."""
    if choice.all() or not choice.any():
        return encode(if_true if choice.all() else if_false)
    rows, others = _matrix(if_true), _matrix(if_false)
    rows[~choice, : others.shape[1]] = others[~choice]
    used = np.ones(rows.shape, bool)
    used[~choice, others.shape[1] :] = False
    return rows[used].tobytes()


def _matrix(parts: Parts) -> Column:
    count = next((len(part) for part in parts if not isinstance(part, bytes)), 1)
    common = b"".join(part if isinstance(part, bytes) else bytes(_width(part)) for part in parts)
    rows = np.tile(np.frombuffer(common, np.uint8), (count, 1))
    offset = 0
    for part in parts:
        if not isinstance(part, bytes):
            rows[:, offset : offset + _width(part)] = part
        offset += _width(part)
    return rows


def _width(part: bytes | Column) -> int:
    return len(part) if isinstance(part, bytes) else int(part.shape[1])
