"""Watched recordings that grow on disk, and a follower whose time a test sets."""

import contextlib
import io
import threading

from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from cushim.live.follower import Follower
from cushim.live.metrics import Metrics
from cushim.live.places import Folder
from cushim.live.screen import screen
from support.watched import Watched

UUID = "604ac76cd9cffef362e9d92044ab6e52"


class Growing(Watched):
    """What is added reaches the file at `flush`."""

    def __init__(self, folder, **process):
        super().__init__(**process)
        self._process = process
        self._stem = folder / f"{process.get('host', 'node')}-{process.get('pid', 100)}"
        self.paths = [self._stem.with_name(f"{self._stem.name}.cushim")]
        self.event("device", device=0, model="NVIDIA H100", uuid=UUID)
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, seconds, kernels=None, **fields):
        for _ in range(seconds):
            self.second({"gemm": 600, "relu": 200} if kernels is None else kernels, **fields)
        return self.flush()

    def stand_still(self, seconds, since=0, queued=5):
        for second in range(since + 1, since + seconds + 1):
            self.second(steps=0, still_ms=1000 * second, queued=queued)
        return self.flush()

    def flush(self, count=None):
        with self.paths[-1].open("ab") as file:
            file.write(self.data[:count])
        del self.data[:count]
        return self

    def next_part(self):
        """Names get new ids in it."""
        self.flush()
        part = len(self.paths) + 1
        self.paths.append(self._stem.with_name(f"{self._stem.name}.part{part}.cushim"))
        self.data = Watched(**self._process, part=part).data
        self._names = dict.fromkeys(range(len(self._names)))
        return self.flush()


@contextlib.contextmanager
def running(*writers, **fields):
    """They write ten records a second meanwhile. Hold the lock that this gives to add others."""
    lock, done = threading.Lock(), threading.Event()

    def write():
        while not done.wait(0.1):
            with lock:
                for writer in writers:
                    writer.run(1, **fields)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield lock
    finally:
        done.set()
        thread.join()


class Samples(list):
    @staticmethod
    def parse(text):
        families = text_string_to_metric_families(text)
        return Samples(sample for family in families for sample in family.samples)

    def named(self, name, **labels):
        mine = (each for each in self if each.name == f"cushim_{name}")
        return [each for each in mine if labels.items() <= each.labels.items()]

    def values(self, name, **labels):
        return [each.value for each in self.named(name, **labels)]

    def kernels(self):
        return {each.labels["kernel"]: each.value for each in self.named("kernel_time_ratio")}


class Following:
    def __init__(self, folder):
        self.now = 0.0
        self.follower = Follower(Folder(folder), lambda: self.now)
        self._metrics = Metrics(self.follower)

    def poll(self, after=1):
        self.now += after
        self.follower.poll()
        while self.follower.is_searching:
            self.follower.poll()
        return Samples(each for family in self._metrics.families() for each in family.samples)

    def screen(self, width=80, height=24):
        self.poll()
        console = Console(file=io.StringIO(), width=width, color_system=None)
        console.print(screen(self.follower, console, height))
        return [line.rstrip() for line in console.file.getvalue().splitlines()]
