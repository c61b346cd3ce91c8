"""Launches from every kind of frame."""

import asyncio
import gc
import random
import sys
import threading

from common import expected, launch, library, with_gil

library.begin()
launch("module")
launch("holding the GIL", with_gil)


class Layer:
    def __init__(self, name):
        launch(name)

    def __call__(self):
        return [launch(f"comprehension {i}") for i in range(2)]

    def __del__(self):
        if hasattr(self, "last_words"):
            launch("finalizer")


def generator():
    launch("generator 1")
    yield
    yield from map(launch, ["generator 2"])


async def coroutine():
    await asyncio.sleep(0)
    launch("coroutine")


def recurse(depth, name):
    return recurse(depth - 1, name) if depth else launch(name)


def specialised():
    for turn in range(120):
        Layer(f"constructor {turn}")


specialised()
layer = Layer("constructor")
layer()
layer.last_words = True
del layer
list(generator())
asyncio.run(coroutine())
try:
    raise ValueError
except ValueError:
    launch("handler")

recurse(253, "deepest whole")
recurse(400, "too deep")
expected["too deep"][:-256] = ["cut"]

threads = [threading.Thread(target=recurse, args=(i, f"thread {i}")) for i in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()


class Text(str):
    pass


for at, name in enumerate(["größe", "模型", "𠀀"]):
    exec(compile(f"def {name}():\n launch('text {at}')\n{name}()", f"/{name}.py", "exec"))
exec(compile("launch('bytes')", "/not-utf8-\udcff.py", "exec"))
exec(compile("launch('subclass')", "", "exec").replace(co_filename=Text("/süb.py")))

# Each of these takes the place in memory of one before it.
for turn in range(200):
    exec(
        compile("\n" * (turn % 7) + "launch(name)", f"/{turn % 3}.py", "exec"),
        {"launch": launch, "name": f"reused {turn}"},
    )
    if turn % 20 == 0:
        gc.collect()

# Long jumps, forwards and back, and wide columns use every form of entry in a line table.
chance = random.Random(5)
source = "def jumps():\n"
for turn in range(150):
    gap, pad = ("\n" * chance.choice([0, 0, 1, 2, 40, 300, 5000]) for _ in range(2))
    source += f"{gap} launch({' ' * chance.choice([0, 90, 300])}{pad}'jump {turn}')\n"
exec(compile(source + "jumps()", "/jumps.py", "exec"))

sys.settrace(lambda frame, event, argument: frame.f_trace or (lambda *_: None))
recurse(2, "traced")
sys.settrace(None)
