"""Launches from a thread that Python did not start."""

import threading
import time

from common import LOOK_EXPIRES, Hook, expect, expected, launch, library, on_worker


def nested(depth, name):
    return list(map(nested, [depth - 1], [name])) if depth else on_worker(name)


def backward(name):
    """The same call, from a file that passes for PyTorch's."""
    code = "library.run_on_worker(expect(name), 0, None)"
    time.sleep(LOOK_EXPIRES)
    names = {"library": library, "expect": expect, "name": name}
    exec(compile(code, "/site-packages/torch/autograd/graph.py", "exec"), names)
    expected[name].append("waits")


def beside(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def use_gpu_and_then(wait, *arguments):
    library.launch_many(1)
    ready.set()
    wait(*arguments)


@Hook
def hook():
    launch("hook")


library.begin()
on_worker("before any launch of its own")
on_worker("the next line")
nested(60, "deep")
for turn in range(20):
    exec(compile("\n" * turn + "on_worker(f'reused {turn}')", "/generated.py", "exec"))

for turn in range(50):
    library.launch_many(1)
    library.run_on_worker(None, 1, None)
    library.launch_many(1)
    library.run_on_worker(expect(f"at once {turn}"), 0, None)
    expected[f"at once {turn}"].append("waits")

on_worker("after the hook", hook)
expected["hook"][:0] = expected["after the hook"]

beside(lambda: (launch("the thread's own"), time.sleep(0.05), on_worker("main joins"))).join()

ready = threading.Event()
beside(use_gpu_and_then, threading.Event().wait)
ready.wait()
time.sleep(0.05)
on_worker("another thread is parked")

ready = threading.Event()
beside(use_gpu_and_then, time.sleep, 1000)
ready.wait()
time.sleep(0.05)
on_worker("either could wait")
expected["either could wait"] = []
backward("one is in a backward pass")
