"""Call sequences with their true steps: real ones from data/loops, and made-up ones.

A sequence is a list of (milliseconds, call, kernel, thread). The call `step` marks a true step.
"""

import gzip
import itertools
import random
import statistics
import struct
import tempfile

from support import synthetic
from support.paths import DATA, PROGRAMS

FOLDER = DATA / "loops"
WAIT, UPLOAD, DOWNLOAD = "cuStreamSynchronize", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"
# From this number on, a kernel has an optimizer's name, as in tools/record_loop.py and replay.c.
UPDATE = 60_000
_KINDS = {"cuLaunch": 1, "GraphLaunch": 2, "Memcpy": 3, "Memset": 4, "Synchronize": 5}
REAL = sorted(path.name.removesuffix(".tsv.gz") for path in FOLDER.glob("*.tsv.gz"))
# Sharpness-aware training makes two whole passes for each update, which nothing tells from these.
MICRO_BATCHES = {"accumulate": 4, "trainer-accumulate": 3, "private": 12, "sharpness": 2}


def kind_of(call):
    return next((kind for word, kind in _KINDS.items() if word in call), 0)


def real(name):
    with gzip.open(FOLDER / f"{name}.tsv.gz", "rt") as file:
        rows = [(*line.rstrip("\n").split("\t"), "0") for line in file][1:]
    return [(float(row[0]), row[1], int(row[2] or 0), int(row[3] or 0)) for row in rows]


def step_starts(rows):
    """How many launches precede each true step, and then how many there are in all."""
    starts, launches = [], 0
    for _, call, _, _ in rows:
        launches += kind_of(call) in (1, 2)
        if call == "step":
            starts.append(launches)
    return [*starts, launches]


def true_lengths(rows):
    return [b - a for a, b in itertools.pairwise(step_starts(rows))]


def true_period(rows):
    return statistics.median_low(true_lengths(rows))


def made_up(*parts, pace=0.005):
    """A number launches that kernel, a negative one that graph, and a pair is (number, thread).

    A float is a pause in milliseconds, a string is a call, and a list or range holds more parts.
    """
    rows, clock = [], 0.0
    for part in _flat(parts):
        clock += part if isinstance(part, float) else pace
        if isinstance(part, str):
            rows.append((clock, part, 0, 0))
        elif not isinstance(part, float):
            kernel, thread = part if isinstance(part, tuple) else (part, 0)
            rows.append(
                (clock, "cuLaunchKernel" if kernel > 0 else "cuGraphLaunch", abs(kernel), thread)
            )
    return rows


def _flat(parts):
    for part in parts:
        yield from _flat(part) if isinstance(part, list | range) else [part]


def _with_a_busy_thread():
    chance, beside = random.Random(1), itertools.cycle([(90, 1), (91, 1)])
    return made_up(
        [
            ["step", TRAIN, [next(beside) for _ in range(chance.randrange(400))], WAIT]
            for _ in range(20)
        ]
    )


def _ragged():
    chance = random.Random(2)
    return made_up(
        [
            ["step", 1, 2, 3, [LAYER, own] * 6, 4, 5, BACKWARD, OPTIMIZER, WAIT]
            for own in ([100 + chance.randrange(40)] * chance.randrange(1, 3) for _ in range(30))
        ]
    )


def _of_any_length():
    lengths = [9, 30, 12, 40, 8, 25, 10, 36, 7, 28, 11, 39, 9]
    return made_up(
        [
            ["step", 1, 2, 3, [60, 61, 62] * n, range(70, 78), range(UPDATE, UPDATE + 5), WAIT]
            for n in lengths
        ]
    )


LAYER = [10, 11, 12, 13, 14, 12, 10, 15, 16, 17, 18, 12]
FORWARD = [1, 2, 3, LAYER * 6, 4, 5]
BACKWARD = [6, 7, [20, 21, 22, 23, 21, 24, 25, 26, 27, 21] * 6, 8]
OPTIMIZER = [30, 31, 32, 33, 34]
TRAIN = [FORWARD, BACKWARD, OPTIMIZER]
LOADING = [UPLOAD, WAIT, 40] * 200
EXPERT = [*range(100, 112), DOWNLOAD, WAIT]
NESTED = [1, 2, 3, EXPERT * 20, range(120, 140), BACKWARD, OPTIMIZER, WAIT]
TUNING = [[[50, 51, kernel, WAIT]] * 4 for kernel in range(52, 80)]


# PyTorch's backward pass has a thread of its own, and its optimizers' kernels have telling names.
UPDATING = [FORWARD, [(kernel, 1) for kernel in _flat(BACKWARD)], range(UPDATE, UPDATE + 5), WAIT]
SOLVING = [*range(70, 78), WAIT]


def _of_any_task(tasks):
    chance = random.Random(5)
    heads = [range(200 + 30 * task, 225 + 30 * task) for task in range(tasks)]
    return made_up([["step", FORWARD, chance.choice(heads), UPDATING[1:]] for _ in range(60)])


def _steps(count, *body):
    return [["step", *body]] * count


# Each with its launches per step: None for no loop, or a range where they vary.
MADE_UP = {
    "never waits": (lambda: made_up(_steps(20, TRAIN)), 145),
    "inference that never waits": (lambda: made_up(_steps(20, FORWARD)), 77),
    "loading and tuning first": (lambda: made_up(LOADING, TUNING, _steps(20, TRAIN, WAIT)), 145),
    "one graph": (lambda: made_up(TRAIN, _steps(20, -1)), 1),
    "three graphs": (lambda: made_up(TUNING, _steps(20, 9, -1, -2, -3)), 4),
    "logging": (lambda: made_up([_steps(10, TRAIN), 41, 42, 43, 44, DOWNLOAD, WAIT] * 5), 145),
    "evaluation": (lambda: made_up([_steps(8, TRAIN, WAIT), [FORWARD, WAIT] * 6] * 4), 145),
    "backward thread": (
        lambda: made_up(_steps(20, 1, 2, 3, 4, [(kernel, 1) for kernel in range(5, 10)], 30)),
        10,
    ),
    "aligned every fourth": (
        lambda: made_up([_steps(3, FORWARD, 35, 36, WAIT), _steps(1, FORWARD, 37, 38, WAIT)] * 8),
        79,
    ),
    "lengths vary": (_ragged, range(151, 158)),
    "lengths vary widely": (_of_any_length, range(37, 137)),
    "two tasks at random": (lambda: _of_any_task(2), 170),
    "three tasks at random": (lambda: _of_any_task(3), 170),
    "a solver now and then": (lambda: made_up([_steps(10, UPDATING), SOLVING * 400] * 5), 145),
    "sampling at the end": (lambda: made_up(_steps(20, UPDATING), [SOLVING, 0.1] * 900), 145),
    "busy thread": (_with_a_busy_thread, range(145, 545)),
    "small solver": (lambda: made_up(_steps(60, 1, 2, 3, DOWNLOAD, WAIT)), 3),
    "one kernel ten times": (lambda: made_up(_steps(40, [1] * 10, WAIT)), 10),
    "one forward pass": (lambda: made_up(LOADING, 1, 2, 3, LAYER * 80, 4, 5, WAIT), None),
    "loading alone": (lambda: made_up(LOADING, TUNING), None),
    "all different": (lambda: made_up([[kernel, WAIT] for kernel in range(1, 400)]), None),
    "at random": (lambda: made_up(random.Random(3).choices([*range(1, 30), WAIT], k=20000)), None),
}


def any_program(seed):
    """A model of random make, with a random choice of hardships, and its launches per step."""
    chance, fresh = random.Random(seed), itertools.count(100)

    def block(kernels, launches):
        """Some kernels are its own, and some are common to all blocks."""
        own = [next(fresh) for _ in range(kernels)]
        return own + chance.choices([*own, 1, 2, 3], k=launches)

    layers = chance.choice([4, 6, 12, 32])
    layer, back = block(chance.randint(5, 14), chance.randint(2, 12)), block(12, 20)
    chance.shuffle(layer)
    chance.shuffle(back)
    forward = [*block(chance.randint(3, 9), 1), *layer * layers, *block(chance.randint(3, 9), 1)]
    thread = chance.randrange(2)
    rest = [(kernel, thread) for kernel in [*block(4, 0), *back * layers]] + block(6, 4)
    rest = rest if chance.random() < 0.6 else []
    wait = [DOWNLOAD, WAIT] if chance.random() < 0.6 else []
    varying = layer[0] if chance.random() < 0.4 else None
    parts = [LOADING] * chance.randrange(2) + [TUNING] * chance.randrange(2)
    for step in range(1, 15):
        shape = 2000 + chance.randrange(10)
        parts += ["step", [shape if kernel == varying else kernel for kernel in forward], rest]
        parts += [[4] * 4 * layers * (step == 1 and bool(rest)), wait]
    return made_up(parts), len(forward) + len(rest)


class _Writer(synthetic.Writer):
    def entry(self, name):
        if name not in self._entries:
            self._entries[name] = len(self._entries) + 1
            fields = (self._entries[name], kind_of(name), 0, self.name(name))
            self.chunk(synthetic.ENTRY_POINTS, struct.pack("<HBBI", *fields))
        return self._entries[name]


def name_of(kernel):
    return f"{'optimizer' if kernel >= UPDATE else 'kernel'}_{kernel}"


def recorded(rows, name=name_of, lag=0, duration=1000, **process):
    """A writer that holds the sequence in one window. Without `name`, CUPTI was not tracing."""
    writer = _Writer(**process).open(1)
    calls, kernels, launches, gpu_free = {}, [], 0, 0
    for correlation, (clock, call, kernel, thread) in enumerate(rows, 1):
        start, kind = 1000 + round(clock * 1e6), kind_of(call)
        if kind:
            fields = (start, 500 | writer.entry(call) << 48, correlation, 0, 2 if name else 0)
            calls.setdefault(thread + 1, []).append(struct.pack("<QQIHH", *fields))
        launches += kind in (1, 2)
        if kind in (1, 2) and name:
            begins = max(start + lag, gpu_free)
            gpu_free = begins + duration
            fields = (correlation, 7, writer.shape(name(kernel)), kernel if kind == 2 else 0)
            kernels.append(struct.pack("<QQIIII", begins, duration, *fields))
    for thread, records in calls.items():
        writer.chunk(synthetic.CALLS, b"".join(records), 1, thread)
    writer.chunk(synthetic.KERNELS, b"".join(kernels))
    return writer.close(start + 1000, launches=launches).exit(start + 2000, launches)


def replay(lab, rows, **settings):
    """Starts the sequence in real time on the fakes."""
    letters = {
        "cuLaunch": "k",
        "GraphLaunch": "g",
        "HtoD": "u",
        "DtoH": "d",
        "Memcpy": "c",
        "Synchronize": "w",
    }
    letter_of = {
        call: next((letter for word, letter in letters.items() if word in call), None)
        for call in {row[1] for row in rows}
    }
    with tempfile.NamedTemporaryFile("w", dir=lab.folder, delete=False) as file:
        for clock, call, kernel, thread in rows:
            if letter_of[call]:
                file.write(
                    f"{round((clock - rows[0][0]) * 1e6)} {letter_of[call]} {kernel} {thread}\n"
                )
    program = lab.compile(PROGRAMS / "replay.c")
    return lab.measure(program, file.name, wait=False, **settings)
