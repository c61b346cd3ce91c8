"""Recordings with hardware-counter samples, made by hand."""

import struct

from support.synthetic import Writer

SAMPLES = 11
OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
DEFAULT = [
    name + OF_PEAK
    for name in (
        *("sm__cycles_active", "sm__pipe_tensor_cycles_active_realtime"),
        *("dram__read_throughput", "dram__write_throughput"),
    )
]
MULTIPLY, COPY, IDLE, BUSY = (100, 90, 10, 0), (100, 0, 45, 40), (0, 0, 0, 0), (100, 0, 5, 5)


def sampled(rows, *, first=1000, metrics=DEFAULT, device=0):
    """A recording with an open window, and a sample for each 100 ns. None leaves a gap."""
    writer = Writer(measure="gpu,counters").open(1000)
    names = ",".join(metrics)
    writer.event("counters", device=device, uuid="GPU-1", chip="GH100", metrics=names, rate=10**7)
    records = [
        struct.pack(f"<QI{len(row)}f", first + 100 * at, 100, *row)
        for at, row in enumerate(rows)
        if row
    ]
    payload = b"".join(record + bytes(-len(record) % 8) for record in records)
    writer.chunk(SAMPLES, payload, thread=device, series=len(metrics))
    return writer
