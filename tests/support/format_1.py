"""Check that `read` gives every record of a file in format 1.

The file is decoded here as docs/format.md describes it, with nothing from cushim's reader.
"""

import struct
from collections import Counter, defaultdict

from cushim.recording.counters import counters_of
from cushim.recording.find import find
from cushim.recording.read import read

EVENT, NAMES, ENTRY_POINTS, SHAPES, CALLS, KERNELS, COPIES, RANGES = range(1, 9)
FRAMES, STACK_CALLS, SAMPLES = range(9, 12)
_LAYOUTS = {
    ENTRY_POINTS: "<HBBI",
    SHAPES: "<10I",
    CALLS: "<Q6sHIHH",
    STACK_CALLS: "<Q6sHIHHI4x",
    KERNELS: "<Q6sH4I",
    COPIES: "<Q6sHIIQIBBBx",
    RANGES: "<QQ4I",
    FRAMES: "<7I4x",
}
_SHAPE = (
    "grid_x",
    "grid_y",
    "grid_z",
    "block_x",
    "block_y",
    "block_z",
    "registers",
    "shared_bytes",
)


def _records(kind, payload, series):
    if kind == EVENT:
        words = payload.decode().split("\0")
        yield {key: value for key, value in zip(words[::2], words[1::2], strict=False) if key}
    elif kind == NAMES:
        while payload:
            number, length = struct.unpack_from("<II", payload)
            yield number, payload[8 : 8 + length].decode()
            payload = payload[8 + length + -length % 8 :]
    elif kind == SAMPLES:
        yield from struct.iter_unpack(f"<QI{4 * series}s{-(12 + 4 * series) % 8}x", payload)
    else:
        for record in struct.iter_unpack(_LAYOUTS[kind], payload):
            yield [
                int.from_bytes(each, "little") if type(each) is bytes else each for each in record
            ]


def _chunks(data):
    offset = 16
    while offset + 32 <= len(data):
        kind, size, *where = struct.unpack_from("<5I", data, offset)
        yield kind, data[offset + 32 : offset + 32 + size], *where
        offset += 32 + size


def kinds_in(path):
    """The types of its chunks. It may still be being written."""
    return {kind for kind, *_ in _chunks(path.read_bytes())}


def _decode(data):
    """For each type of chunk, its records with their chunk's window, thread and series."""
    assert data[:12] == b"CUSHIMRC\1\0\0\0"
    found = defaultdict(list)
    for kind, payload, window, thread, series in _chunks(data):
        found[kind] += [(each, window, thread, series) for each in _records(kind, payload, series)]
    return found


def _in_file(found):
    def plain(kind):
        return [record for record, *_ in found[kind]]

    names = {0: ""} | dict(plain(NAMES))
    entries = {
        entry: (names[name], kind, layer) for entry, kind, layer, name in plain(ENTRY_POINTS)
    }
    shapes = {shape: (names[name], *figures) for shape, name, *figures in plain(SHAPES)}
    stacks = {0: ()}
    for frame, caller, file, function, *rest in plain(FRAMES):
        stacks[frame] = (*stacks[caller], (names[file], names[function], *rest))

    tables, by_key = defaultdict(list), {}
    for record, window, thread, series in found[CALLS] + found[STACK_CALLS]:
        start, duration, entry, correlation, result, flags, stack = (*record, 0)[:7]
        call = (window, thread, start, duration, entries[entry], result, flags, stacks[stack])
        by_key[series, correlation] = call if correlation else None
        # A call of window 0 is in the file only so that it and its work can be left out.
        tables["calls"] += [call] if window else []
    for name, kind in (("kernels", KERNELS), ("copies", COPIES)):
        for (start, duration, device, correlation, stream, *rest), _, _, series in found[kind]:
            call = by_key.get((series, correlation))
            rest = (shapes[rest[0]], rest[1]) if kind == KERNELS else rest
            if not call or call[0]:
                tables[name].append((call, start, duration, device, stream, *rest))
    for start, end, name, domain, thread, flags in plain(RANGES):
        tables["ranges"].append((start, end - start, names[name], names[domain], thread, flags))
    tables["samples"] = [(device, *record) for record, _, device, _ in found[SAMPLES]]
    tables["events"] = [tuple(event.items()) for event in plain(EVENT)]
    return tables


def _in_recording(recording):
    def rows(table, *columns):
        return zip(*(getattr(table, column).tolist() for column in columns), strict=True)

    names, threads = recording.names, recording.threads
    shapes = [(names[name], *figures) for name, *figures in rows(recording.shapes, "name", *_SHAPE)]
    stacks = [()]
    frames = rows(recording.frames, "caller", "file", "function", "line", "source_sum", "mark")
    for caller, file, function, *rest in list(frames)[1:]:
        stacks.append((*stacks[caller], (names[file], names[function], *rest)))

    tables = defaultdict(list)
    columns = ("window", "thread", "start", "duration", "entry", "result", "flags", "stack")
    for window, thread, start, duration, entry, *rest, stack in rows(recording.calls, *columns):
        where = (recording.windows[window].number, threads[thread])
        point = recording.entry_points[entry]
        what = (point.name, point.kind, point.layer)
        tables["calls"].append((*where, start, duration, what, *rest, stacks[stack]))
    calls = [*tables["calls"], None]  # work with no call has -1
    work = ("call", "start", "duration", "device", "stream")
    for call, *rest, shape, graph in rows(recording.kernels, *work, "shape", "graph"):
        tables["kernels"].append((calls[call], *rest, shapes[shape], graph))
    for call, *rest in rows(
        recording.copies, *work, "bytes", "graph", "kind", "source", "destination"
    ):
        tables["copies"].append((calls[call], *rest))
    columns = ("start", "duration", "name", "domain", "thread", "flags")
    for *times, name, domain, thread, flags in rows(recording.ranges, *columns):
        tables["ranges"].append((*times, names[name], names[domain], threads[thread], flags))
    for gpu in counters_of(recording):
        for times, values in zip(rows(gpu, "start", "duration"), gpu.values, strict=True):
            tables["samples"].append((gpu.device, *times, values.tobytes()))
    tables["events"] = [tuple(event.items()) for event in recording.events]
    return tables


def check_whole(path):
    """For a healthy recording in one part. Returns the types of chunk that it has."""
    found = _decode(path.read_bytes())
    (source,) = find([path]).sources
    recording = read(source)
    assert (recording.complete, recording.damage, recording.cut) == (True, [], False)
    written, given = _in_file(found), _in_recording(recording)
    for name in ("events", "calls", "kernels", "copies", "ranges", "samples"):
        wanted, got = Counter(written[name]), Counter(given[name])
        lost, extra = list(wanted - got), list(got - wanted)
        assert not lost and not extra, f"{name}: lost {lost[:2]}, and made up {extra[:2]}"
    return kinds_in(path)
