"""Run programs/script.c, whose launches are known, on the fakes and on a real GPU."""

import re

import pytest

from cushim.launch.remote import peers_of, survey
from support.lab import lacks, wait_for
from support.paths import PROGRAMS

SOURCE = PROGRAMS / "script.c"

# For the `place` of a test.
FAKES = ["fake", "address", "thread"]
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
on_fakes = pytest.mark.parametrize("place", FAKES)
everywhere = pytest.mark.parametrize("place", [*FAKES, GPU])
# `wrap` cannot load a sanitized proxy.
unsanitized = pytest.mark.parametrize("place", ["fake", GPU])


def lab_at(lab, place):
    if place == "gpu":
        return lab.but(driver=None, cupti=None, runtime=None)
    return lab.but(sanitizer=None if place == "fake" else place)


def command(lab, script):
    return [lab.compile(SOURCE), *(action.strip() for action in script.split(";"))]


def measure(lab, place, script, **settings):
    lab = lab_at(lab, place)
    return lab.measure(*command(lab, script), **settings)


def wrap(lab, place, script, options="", **how):
    lab = lab_at(lab, place)
    return lab.wrap(*command(lab, script), options=options.split(), **how)


def ran(run):
    """How many kernels the program itself counted."""
    counts = re.findall(r"(\d+) kernels ran", run.stdout)
    assert counts, run
    return int(counts[-1])


def check_clean(run, kernels_run):
    """The program was unharmed, and nobody had anything to warn of."""
    assert (run.status, ran(run)) == (0, kernels_run), run
    assert "cushim[" not in run.stderr, run
    assert (run.process["complete"], lacks(run.process)) == (True, []), run


def windows(run):
    keys = ("start", "stop", "first_launch", "launches")
    return [tuple(window[key] for key in keys) for window in run.process["windows"]]


def warnings(run):
    return "\n".join(run.process["warnings"])


def wait_for_state(run, state, processes=1):
    def states():
        return [peer.status.get("state") for peer in peers_of(run.pid, survey())]

    wait_for(lambda: run.popen.poll() is not None or states() == [state] * processes)
    assert run.popen.poll() is None, run
