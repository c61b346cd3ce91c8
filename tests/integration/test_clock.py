"""Calls are timed with the processor's counter (shim/base/clock.h), and agree with the system."""

import subprocess

import numpy as np
import pytest

from cushim.generator.sources import SHIM, sources_digest
from cushim.recording.find import find
from cushim.recording.read import read

AHEAD_NS = 250
DRIFT_NS = 100  # in 100 us, of a rate that is just trusted

BRACKETS = r"""
#include "program.h"

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void)
{
    CUcontext context = use_device(0);
    for (int i = 0; i < 100000; i++) {
        long long before = now();
        CHECK(cuCtxGetCurrent(&context));
        printf("%lld %lld\n", before, now());
        if (i % 5000 == 0) {
            pause_for((uint64_t)i * 100);
        }
    }
}
"""

# A system clock that leaps, stands still or changes its pace beside the counter, every 40 ms.
UNSTEADY = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.c"

static double pace = 1, origin;
static long asked;

static double steady(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec % 100000 * 1e9 + time.tv_nsec;
}

uint64_t now(void)
{
    asked++;
    return (uint64_t)(origin + pace * steady());
}

int main(int count, char **arguments)
{
    struct clock clock = {0};
    double leap = atof(arguments[1]), other_pace = atof(arguments[2]);
    long reads = 0, backwards = 0, behind = 0, ahead = 0;
    uint64_t last = 0;
    for (int turn = 0; turn < 8; turn++) {
        double began = steady(), time = origin + pace * began + leap;
        pace = turn % 2 ? 1 : other_pace;
        origin = time - pace * began;
        for (double at = began; at < began + 40e6; at = steady(), reads++) {
            long before = (long)(origin + pace * steady());
            uint64_t read = clock_read(&clock);
            long after = (long)(origin + pace * steady());
            backwards += read < last;
            last = read;
            if (at > began + SPAN) {
                behind = before - (long)read > behind ? before - (long)read : behind;
                ahead = (long)read - after > ahead ? (long)read - after : ahead;
            }
        }
    }
    printf("%ld %ld %ld %f\n", backwards, behind, ahead, (double)asked / reads);
}
"""


@pytest.mark.parametrize("place", ["fake", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_call_lies_between_the_programs_own_readings(lab, place):
    lab = lab.but(driver=None, cupti=None, runtime=None) if place == "gpu" else lab
    run = lab.measure(lab.compile(BRACKETS), start="context", measure="calls")
    recording = read(find([run.output]).sources[0])
    names = [entry_point.name for entry_point in recording.entry_points]
    calls = recording.calls
    chosen = calls.entry == names.index("cuCtxGetCurrent")
    before, after = np.array(run.stdout.split(), np.int64).reshape(-1, 2).T
    assert (before - calls.start[chosen]).max() <= DRIFT_NS
    assert ((calls.start + calls.duration)[chosen] - after).max() <= AHEAD_NS + DRIFT_NS


@pytest.mark.parametrize(
    ("leap", "pace", "error_ns"),
    [(0, 1, 0), (3600e9, 1, 0), (0, 1.08, 9000), (0, 0.92, 9000), (0, 0.001, 100_000)],
    ids=["steady", "leaps", "slewed-up", "slewed-down", "suspended"],
)
def test_an_unsteady_counter_is_never_trusted_for_long(lab, leap, pace, error_ns):
    program = lab.compile(f"/* {sources_digest()} */{UNSTEADY}", link=(), flags=[f"-I{SHIM}"])
    done = subprocess.run([program, str(leap), str(pace)], capture_output=True, check=True)
    backwards, behind, ahead, system_readings = map(float, done.stdout.split())
    assert backwards == 0
    assert max(behind, ahead) <= error_ns + AHEAD_NS + DRIFT_NS
    assert system_readings < 0.5 or (leap, pace) != (0, 1)
