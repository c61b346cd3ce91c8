"""The tables of kernels, copies, memsets and calls."""

import numpy as np

from cushim.analysis.base.grouping import look_up, share, times_by_group
from cushim.analysis.model import CallRow, CopyRow, KernelRow
from cushim.analysis.names.demangle import demangle
from cushim.recording.format import COPY_MEMSET, Layer
from cushim.recording.tables import Column, Copies, Recording

_UNNAMED = "<unnamed>"

# CUpti_ActivityMemcpyKind.
DIRECTIONS = {
    1: ("host", "device"),
    2: ("device", "host"),
    3: ("host", "array"),
    4: ("array", "host"),
    5: ("array", "array"),
    6: ("array", "device"),
    7: ("device", "array"),
    8: ("device", "device"),
    9: ("host", "host"),
    10: ("device", "peer"),
}
# CUpti_ActivityMemoryKind. Static symbols go with their like.
MEMORIES = {
    1: "pageable",
    2: "pinned",
    3: "device",
    4: "array",
    5: "managed",
    6: "device",
    7: "managed",
}


def kernel_name(mangled: str) -> str:
    return demangle(mangled) or _UNNAMED


def kernel_rows(recording: Recording) -> list[KernelRow]:
    kernels = recording.kernels
    devices = int(kernels.device.max(initial=0)) + 1
    groups = look_up(recording.shapes.name.astype(np.int64) * devices, kernels.shape)
    if devices > 1:
        groups += kernels.device
    rows: list[KernelRow] = []
    for group, times in times_by_group(groups, kernels.duration).items():
        name, device = divmod(group, devices)
        mangled = recording.names[name]
        rows.append({"name": kernel_name(mangled), "mangled": mangled, "device": device, **times})
    return rows


def copy_rows(recording: Recording, *, memsets: bool) -> list[CopyRow]:
    copies = recording.copies
    chosen = (copies.kind == COPY_MEMSET) == memsets
    codes = copies.device[chosen].astype(np.int64) << 24 | copy_codes(copies, chosen)

    # Several codes can read the same, and then they share a row.
    distinct = np.unique(codes)
    labels: dict[tuple[str, int], int] = {}
    label_of = [
        labels.setdefault((copy_name(code & 0xFFFFFF), code >> 24), len(labels))
        for code in distinct.tolist()
    ]
    groups = np.array(label_of, np.int64)[np.searchsorted(distinct, codes)]
    sizes = np.zeros(len(labels), np.uint64)
    np.add.at(sizes, groups, copies.bytes[chosen])

    names_and_devices = list(labels)
    rows: list[CopyRow] = []
    for group, times in times_by_group(groups, copies.duration[chosen]).items():
        name, device = names_and_devices[group]
        size = int(sizes[group])
        rate = size * 1e9 / times["total_ns"] if times["total_ns"] else None
        rows.append(
            {"name": name, "device": device, "bytes": size, "bytes_per_second": rate, **times}
        )
    return rows


def copy_codes(copies: Copies, rows: Column | slice) -> Column:
    """Each copy's kind, source and destination as three bytes of one number."""
    codes: Column = copies.kind[rows].astype(np.int64)
    for column in (copies.source, copies.destination):
        codes <<= 8
        codes |= column[rows]
    return codes


def copy_labels(copies: Copies, rows: Column | slice) -> tuple[list[str], Column]:
    """Distinct names, and each copy's position among them."""
    codes, positions = np.unique(copy_codes(copies, rows), return_inverse=True)
    labels: dict[str, int] = {}
    label_of = [labels.setdefault(copy_name(code), len(labels)) for code in codes.tolist()]
    return list(labels), np.array(label_of, np.int32)[positions]


def copy_name(code: int) -> str:
    kind, source, destination = code.to_bytes(3, "big")
    if kind == COPY_MEMSET:
        memory = MEMORIES.get(destination) or MEMORIES.get(source)
        return f"memset ({memory})" if memory else "memset"
    ends = DIRECTIONS.get(kind)
    direction = " to ".join(ends) if ends else "copy"
    memories = [MEMORIES.get(source), MEMORIES.get(destination)]
    telling = [memory for memory in memories if memory and memory not in (ends or ())]
    return f"{direction} ({' to '.join(telling)})" if telling else direction


def call_rows(recording: Recording) -> list[CallRow]:
    """Driver calls, then runtime calls. Shares are within a layer, as one holds the other."""
    calls = recording.calls
    by_entry = times_by_group(calls.entry.astype(np.int64), calls.duration)
    rows: list[CallRow] = []
    for layer in Layer:
        own = [entry for entry in by_entry if recording.entry_points[entry].layer == layer]
        whole = sum(by_entry[entry]["total_ns"] for entry in own)
        for entry in own:
            times = by_entry[entry]
            times["share"] = share(times["total_ns"], whole)
            name = recording.entry_points[entry].name
            rows.append({"name": name, "layer": layer.name.lower(), **times})
    return rows
