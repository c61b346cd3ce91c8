"""What `cushim top` and `cushim serve` cost, on synthetic recordings in a temporary folder.

PYTHONPATH=tests python benchmarks/live.py
"""

import io
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from prometheus_client import generate_latest
from rich.console import Console

from cushim.launch.processes import read
from cushim.live.follower import Follower
from cushim.live.metrics import Metrics
from cushim.live.places import Folder
from cushim.live.screen import screen
from support.growing import Growing

KERNELS = {f"kernel_{each}": 60 for each in range(15)}


def timed(what, action):
    began = time.process_time()
    result = action()
    print(f"  {what}: {time.process_time() - began:.3f} s")
    return result


def resident():
    return int(read("self", "statm").split()[1]) * 4096


def grow(writer, seconds):
    writer.run(1, KERNELS).second(KERNELS)
    writer.data *= seconds
    return writer.flush()


def measure(folder, processes, seconds):
    print(f"{processes} processes of {seconds} s")
    writers = [grow(Growing(folder, pid=each, rank=each), seconds) for each in range(processes)]
    before = resident()
    follower = Follower(Folder(folder), clock=lambda: 0)

    def join():
        follower.poll()
        while follower.is_searching:
            follower.poll()

    timed("start", join)
    print(f"  memory: {(resident() - before) / 1e6:.0f} MB")
    for writer in writers:
        writer.run(1, KERNELS)
    timed("poll, with a listing", follower.poll)
    console = Console(file=io.StringIO(), width=80)
    timed("screen", lambda: console.print(screen(follower, console, 24)))
    collector = SimpleNamespace(collect=Metrics(follower).families)
    print(f"  {len(timed('scrape', lambda: generate_latest(collector))) / 1e6:.1f} MB scraped")


if __name__ == "__main__":
    for case in (256, 600), (3000, 600), (1, 14 * 86400):
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), *case)
