"""The reader's definition of docs/format.md. The writer's is shim/base/format.h."""

import struct
from enum import IntEnum

MAGIC = b"CUSHIMRC"
VERSION = 1
SUFFIX = ".cushim"

FILE_HEADER = struct.Struct("<8sI4x")
CHUNK_HEADER = struct.Struct("<8I")
NAME_HEADER = struct.Struct("<II")
HEADER_SUM_COVERS = CHUNK_HEADER.size - 4
MAX_PAYLOAD = 16 << 20
ALIGNMENT = 8
DURATION_BITS = 48


class ChunkType(IntEnum):
    EVENT = 1
    NAMES = 2
    ENTRY_POINTS = 3
    SHAPES = 4
    CALLS = 5
    KERNELS = 6
    COPIES = 7
    RANGES = 8
    FRAMES = 9
    STACK_CALLS = 10
    SAMPLES = 11


class Kind(IntEnum):
    OTHER = 0
    KERNEL_LAUNCH = 1
    GRAPH_LAUNCH = 2
    COPY = 3
    MEMSET = 4
    WAIT = 5


class Layer(IntEnum):
    DRIVER = 0
    RUNTIME = 1


class Mark(IntEnum):
    """What a row of the frames stands for, if not for a frame of Python."""

    NONE = 0
    WAITS = 1  # its callers are another thread's, which waits for this one
    CUT = 2  # frames too far out to be recorded


CALL_CAPTURED = 1
CALL_TRACED = 2
RANGE_START_END = 1
COPY_MEMSET = 255

# Field names and NumPy type codes. NumPy has no 48-bit integer, so `packed` is a duration with an
# entry point or a device in its top 16 bits.
_WORK = [("start", "<u8"), ("packed", "<u8"), ("correlation", "<u4"), ("stream", "<u4")]
_CALL = [
    ("start", "<u8"),
    ("packed", "<u8"),
    ("correlation", "<u4"),
    ("result", "<u2"),
    ("flags", "<u2"),
]
SHAPE_FIGURES = (
    *("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"),
    *("registers", "shared_bytes"),
)
RECORDS: dict[int, list[tuple[str, str]]] = {
    ChunkType.ENTRY_POINTS: [("entry", "<u2"), ("kind", "<u1"), ("layer", "<u1"), ("name", "<u4")],
    ChunkType.SHAPES: [(field, "<u4") for field in ("id", "name", *SHAPE_FIGURES)],
    ChunkType.FRAMES: [
        (field, "<u4")
        for field in ("id", "caller", "file", "function", "line", "source_sum", "mark", "zero")
    ],
    ChunkType.CALLS: _CALL,
    ChunkType.STACK_CALLS: [*_CALL, ("stack", "<u4"), ("zero", "<u4")],
    ChunkType.KERNELS: [*_WORK, ("shape", "<u4"), ("graph", "<u4")],
    ChunkType.COPIES: [
        *_WORK,
        ("bytes", "<u8"),
        ("graph", "<u4"),
        ("kind", "<u1"),
        ("source", "<u1"),
        ("destination", "<u1"),
        ("zero", "<u1"),
    ],
    ChunkType.RANGES: [
        ("start", "<u8"),
        ("end", "<u8"),
        ("name", "<u4"),
        ("domain", "<u4"),
        ("thread", "<u4"),
        ("flags", "<u4"),
    ],
    # Their size depends on the number of metrics; counters.py takes them apart.
    ChunkType.SAMPLES: [("word", "<u8")],
}
RECORD_SIZES = {
    chunk_type: sum(int(code[2:]) for _, code in fields) for chunk_type, fields in RECORDS.items()
}


def decode_text(raw: bytes) -> str:
    """Bytes that are not UTF-8 become `\\xNN`, so that every text can be written out again."""
    return raw.decode("utf-8", "backslashreplace")
