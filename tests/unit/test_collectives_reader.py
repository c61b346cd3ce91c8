"""The records of collectives come out as columns, tied to their launches and kernels."""

from contextlib import ExitStack

import pytest

from cushim.recording import slabs
from cushim.recording.collectives import Communicator, communicators_of
from cushim.recording.find import find
from cushim.recording.read import read
from cushim.recording.select import within_windows
from support.collectives import Rank, write_collectives

# By `order`: before any window, two in one kernel, on a second thread, between the windows, and in
# the second window.
KERNEL_TIMES = {0: None, 1: 50, 2: 50, 3: 70, 4: None, 5: 90}


@pytest.fixture
def source(tmp_path):
    rank = Rank()
    rank.communicator(0xABC, 3, 8)
    rank.open(1000)
    rank.launch("ncclDevKernel", 1100, 1200, 50)
    rank.launch("ncclDevKernel", 1101, 1300, 70, thread=2)
    rank.launch("gemm", 1110, 1400, 10)
    rank.close(2000).open(3000)
    rank.launch("ncclDevKernel", 3100, 3200, 90)
    rank.close(4000)
    times = [900, 1105, 1105, 1106, 2500, 3100]
    write_collectives(rank, time=times, order=range(6), thread=[1, 1, 1, 2, 1, 1], bytes=64)
    (found,) = find([rank.save(tmp_path)]).sources
    return found


def kernel_times(recording):
    own = recording.collectives
    return [
        (order, int(recording.kernels.duration[kernel]) if kernel >= 0 else None)
        for order, kernel in zip(own.order.tolist(), own.kernel.tolist(), strict=True)
    ]


def test_a_collective_belongs_to_the_last_launch_of_its_thread_in_its_window(source):
    recording = read(source)
    assert dict(kernel_times(recording)) == KERNEL_TIMES
    assert recording.names[recording.collectives.datatype[0]] == "ncclFloat32"
    assert communicators_of(recording) == {1: Communicator("0000000000000abc", 3, 8, None)}


def test_choosing_a_window_keeps_the_ties(source):
    assert kernel_times(within_windows(read(source), {2})) == [(5, 90)]


def test_slabs_have_each_collective_once_with_the_same_kernel(source, monkeypatch):
    monkeypatch.setattr(slabs, "WHOLE_BYTES", 0)
    monkeypatch.setattr(slabs, "SLAB_RECORDS", 1)
    with ExitStack() as files:
        _, sliced = slabs.read_or_slice(source, files, None)
        found = [pair for slab, _ in sliced for pair in kernel_times(slab)]
    assert sorted(found) == list(KERNEL_TIMES.items())
