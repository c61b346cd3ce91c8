"""For benchmarks/stacks.py: prints the nanoseconds that a launch takes, by case."""

import ctypes
import json

from common import library

BLOCKS = 20
LINES = 300  # that launch, as in a model's step


class Module:
    """Called through C, as PyTorch's modules are."""

    def __init__(self, inner):
        self.inner = inner

    def __call__(self):
        return self.inner()


def wrapped(inner, depth):
    """`depth` frames above `inner`, every other one with code of its own."""
    for _ in range(depth // 2):
        inner = Module(eval("lambda: inner()", {"inner": inner}))
    return inner


def step(depth, changing):
    """Launches at this depth, where so many of the innermost frames differ from one to the next."""
    lines = LINES if changing < 10 else LINES // 10
    leaves = [
        wrapped(eval("\n" * line + "lambda: launch()", {"launch": library.launch_timed}), changing)
        for line in range(lines)
    ]
    run = wrapped(lambda: [leaf() for leaf in leaves * (LINES // lines)], depth - changing - 4)
    return fastest(lambda: sum(run()) / LINES)


def backward(depth):
    def block():
        library.run_on_worker(None, 0, library.launch_paced)
        return ctypes.c_long.in_dll(library, "paced_mean").value

    return fastest(wrapped(block, depth - 4))


def fastest(block):
    return min(block() for _ in range(BLOCKS))


library.begin()
cases = {
    "30 frames, 6 change": step(30, 6),
    "60 frames, 6 change": step(60, 6),
    "native thread, waiter of 60 frames": backward(60),
    "60 frames, 56 change": step(60, 56),
}
print(json.dumps(cases))
