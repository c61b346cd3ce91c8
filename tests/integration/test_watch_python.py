"""An incident has the Python lines and stacks, on each interpreter."""

import textwrap
import zlib

import pytest

from support.python_stacks import HERE, SUPPORTED, interpreter, recording_of, variables

PRELUDE = f"""\
import sys; sys.path.append({str(HERE)!r}); from common import *; library.begin()
import asyncio, threading
step = library.step
FAULT = ctypes.c_uint64(2**64 - 2)
"""


@pytest.fixture(params=SUPPORTED)
def python(request):
    return interpreter(request.param)


def watch(lab, python, text, how=1):
    """The run, and a function that gives the place of the line with that comment."""
    lines = (PRELUDE + textwrap.dedent(text)).splitlines()
    (lab.folder / "train.py").write_text("\n".join(lines))
    env = variables(lab) | {"FAKE_FAULT_DELAY": 150}
    run = lab.measure(python, "train.py", watch=how, hang_after="1s", env=env)
    places = {line.partition("# ")[2]: f"train.py:{at}" for at, line in enumerate(lines, 1)}
    return run, places


def test_a_fault_has_the_line_of_its_launch_and_of_its_hearing(lab, python):
    text = """
        for _ in range(30): step()
        library.launch_named(b"scatter", FAULT)  # launch
        library.wait_for_gpu()  # wait
    """
    run, at = watch(lab, python, text)
    (fault,) = run.report["incidents"]
    assert (fault["line"], fault["heard"]["line"]) == (at["launch"], at["wait"])
    assert f"launched at {at['launch']}; no later" in run.stderr
    assert f"The program heard of it at {at['wait']}" in run.stderr


@pytest.mark.parametrize("how", [1, "exact"])
def test_a_common_kernel_has_its_own_line_or_those_at_which_it_was_seen(lab, how):
    text = """
        for _ in range(100):
            library.launch_named(b"add", ctypes.c_uint64(1000))  # one
            library.launch_named(b"add", ctypes.c_uint64(1000))  # other
        library.launch_named(b"add", FAULT)  # bad
        library.wait_for_gpu()
    """
    run, at = watch(lab, interpreter("3.12"), text, how)
    (fault,) = run.report["incidents"]
    if fault["suspects"][0]["own_line"]:
        assert fault["line"] == at["bad"]
    else:
        assert (how, fault["line"]) == (1, None)
        assert f"seen launched at {at['one']}, {at['other']}" in run.stderr


def test_a_hang_has_every_threads_stack(lab, python):
    text = """
        def fetch(): time.sleep(30)  # fetch
        for _ in range(3): threading.Thread(target=fetch, daemon=True).start()
        for _ in range(30): step()
        library.launch_named(b"stuck", ctypes.c_uint64(1_800_000_000))  # launch
        library.wait_for_gpu()  # wait
    """
    run, at = watch(lab, python, text)
    (hang,) = run.report["incidents"]
    assert (hang["kernel"], hang["line"]) == ("stuck", at["launch"])
    stacks = [(each["line"], each["threads"], each["main"]) for each in hang["stacks"]]
    assert stacks == [(at["wait"], 1, True), (at["fetch"], 3, False)]
    assert f"The host stands at {at['wait']}, in cuCtxSynchronize" in run.stderr


def test_a_stall_shows_where_the_host_stands(lab, python):
    text = """
        for _ in range(100): step()
        threading.Event().wait(1.7)  # late
        step()
    """
    run, at = watch(lab, python, text)
    (stall,) = run.report["incidents"]
    assert (stall["kind"], stall["line"]) == ("stall", at["late"])
    (stack,) = recording_of(run.output).events_of("stack")
    assert int(stack["source_sum"]) == zlib.crc32((lab.folder / "train.py").read_bytes())


def test_a_notebook_that_has_trained_and_waits_for_its_user_has_not_stalled(lab):
    text = """
        for _ in range(100): step()
        asyncio.run(asyncio.sleep(1.7))
    """
    run, _ = watch(lab, interpreter("3.12"), text)
    assert (run.status, run.report["incidents"]) == (0, [])
