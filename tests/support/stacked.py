"""Recordings with Python stacks, made by hand."""

import io

from cushim.reports.export.folded import FoldedStacks
from support.python_stacks import recording_of
from support.synthetic import WAITS, Writer

TORCH = "/env/lib/python3.12/site-packages/torch"
MAIN = ("/job/train.py", "<module>", 50)
FORWARD = (MAIN, ("/job/train.py", "main", 38), ("/job/model.py", "Net.forward", 9))
LINEAR = (f"{TORCH}/nn/linear.py", "Linear.forward", 125)
BACKWARD = (MAIN, ("/job/train.py", "main", 39), (f"{TORCH}/autograd/graph.py", "run", 800), WAITS)
ITEM = (MAIN, ("/job/train.py", "main", 41))


def begin(**process):
    return Writer(measure="gpu,python", **process).open(1000)


def training(steps=1, without_stacks=0, **process):
    """Each step lasts 10,000 ns. The first waits longer, and is longer."""
    writer, time = begin(**process), 1000
    for step in range(steps):
        stack = writer.stack if step >= without_stacks else lambda *_: 0
        writer.launch("gemm", time, time + 50, 300, stack=stack(*FORWARD, LINEAR))
        writer.launch("relu", time + 100, time + 400, 100, stack=stack(*FORWARD))
        writer.launch("grad", time + 200, time + 500, 590, thread=2, stack=stack(*BACKWARD))
        writer.launch("lost", time + 300, time + 1100, 10, stack=0)
        wait = 9000 if step else 99_000
        writer.call("cuStreamSynchronize", time + 400, wait, stack=stack(*ITEM))
        time += wait + 1000
    return writer.close(time).exit(time)


def folded(*folders):
    stacks, out = FoldedStacks(), io.BytesIO()
    for folder in folders:
        stacks.add(recording_of(folder))
    stacks.write(out)
    return out.getvalue().decode().splitlines()
