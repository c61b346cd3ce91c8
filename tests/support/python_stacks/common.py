"""For the programs beside this file. Each prints what Python itself says its stacks are."""

import atexit
import ctypes
import json
import os
import sys
import time

library = ctypes.CDLL(os.environ["TEST_LIBRARY"])
with_gil = ctypes.PyDLL(os.environ["TEST_LIBRARY"])
Hook = ctypes.CFUNCTYPE(None)
LOOK_EXPIRES = 0.0003  # seconds, with some to spare
expected = {}
atexit.register(lambda: print(json.dumps(expected)))


def expect(name, *before):
    """Notes the caller's stack, from the outermost frame, as that of the kernel of this name."""
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        function = getattr(code, "co_qualname", code.co_name)
        file = os.fsencode(code.co_filename).decode(errors="backslashreplace")
        frames.append([file, function, frame.f_lineno])
        frame = frame.f_back
    expected[name] = [*before, *reversed(frames)]
    return name.encode()


def launch(name, through=library):
    through.launch_named(expect(name), ctypes.c_uint64(1000))


def on_worker(name, hook=None):
    time.sleep(LOOK_EXPIRES)
    library.run_on_worker(expect(name), 0, hook)
    expected[name].append("waits")
