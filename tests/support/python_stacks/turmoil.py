"""A native thread launches while Python's frames, code and threads come and go under it.

The program ends with daemon threads still launching.
"""

import threading
import time

from common import library


def dive(depth):
    if depth:
        return list(map(dive, [depth - 1])) if depth % 50 == 0 else dive(depth - 1)
    exec(compile("time.sleep(0)", "/fleeting.py", "exec"))
    return library.launch_many(1)


library.begin()
library.launch_many(1)
deadline = time.monotonic() + 0.5
while time.monotonic() < deadline:
    library.start_on_worker(None, 3000, None)
    while not library.worker_is_done():
        thread = threading.Thread(target=dive, args=(600,))
        thread.start()
        dive(300)
        thread.join()
for _ in range(3):
    threading.Thread(target=lambda: library.launch_for_ever(), daemon=True).start()
time.sleep(0.01)
