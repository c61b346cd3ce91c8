"""The benchmark in benchmarks/compare: its statistics, its verdicts, and a run on the fakes."""

import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from subprocess import PIPE

import pytest

from support.lab import wait_for
from support.paths import BENCHMARKS

COMPARE = BENCHMARKS / "compare"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(COMPARE)


def made_up(kernels=None, **percents):
    """Twenty rounds of the small step on a machine whose speed wanders by 20 %."""
    chance, rounds = random.Random(1), []
    percents = {"bare": 0, "bare_again": 0, "floor": 5, "torch": 20, "nsys": 30} | percents
    for _ in range(20):
        speed = chance.uniform(1e7, 1.2e7)
        rounds.append({n: speed * (1 + chance.gauss(p, 0.2) / 100) for n, p in percents.items()})
    counts = {"floor": 100, "recording": 100, "torch": 100, "nsys": None} | (kernels or {})
    recorded = {name: {"kernels": count, "nsys": True} for name, count in counts.items()}
    return {"turns": {"rounds": {"small_step": rounds}, "recorded": recorded}}


def test_the_interval_has_the_ranks_of_the_sign_test():
    from paired import median_of

    assert median_of(range(1, 6)) == (3, -math.inf, math.inf)
    assert median_of(range(1, 7)) == (3.5, 1, 6)
    assert median_of(range(20, 0, -1)) == (10.5, 6, 15)
    assert median_of(range(1, 101)) == (50.5, 40, 61)


def test_pairing_finds_a_cost_far_below_the_wander():
    from paired import added

    cost = added(made_up(recording=1)["turns"]["rounds"]["small_step"], "recording")
    assert 0.7 < cost.low < 1 < cost.high < 1.3


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        (made_up(recording=8), "met"),
        (made_up(recording=12), "missed"),
        (made_up(recording=10), "undecided"),
        (made_up(recording=9, bare_again=3), "undecided"),
        (made_up({"recording": 99}, recording=8), "not measured"),
        (made_up({"torch": 99}, recording=8), "not measured"),
        ({}, "not measured"),
    ],
)
def test_a_verdict_takes_the_same_kernels_and_a_difference_beyond_the_noise(results, verdict):
    from targets import judge

    verdicts = {row["target"]: row["verdict"] for row in judge(results)}
    assert verdicts["half the cheaper peer's"] == verdict


def made_up_groups(percent, count=12, **wrapped):
    """Each process keeps a speed of its own, which many rounds do not average out."""
    chance, groups = random.Random(2), []
    for _ in range(count):
        own = {"bare": chance.gauss(0, 1.5), "wrapped": chance.gauss(percent, 1.5)}
        groups.append([{n: 100 + chance.gauss(p, 0.1) for n, p in own.items()} for _ in range(30)])
    processes = [
        {"name": "bare", "proxy": False},
        {"name": "wrapped", "proxy": True, "kernels": 9} | wrapped,
    ]
    return {"outside": {"after": {"generation": groups}, "processes": processes}}


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        (made_up_groups(0), "met"),
        (made_up_groups(4), "missed"),
        (made_up_groups(0, count=5), "undecided"),
        (made_up_groups(0, kernels=0), "not measured"),
        (made_up_groups(0, proxy=False), "not measured"),
    ],
)
def test_the_cost_after_a_window_is_told_from_the_luck_of_a_process(results, verdict):
    from targets import judge

    verdicts = {row["what"]: row["verdict"] for row in judge(results)}
    assert verdicts["After a window, launch-bound work"] == verdict


def test_a_share_has_wilsons_interval():
    from paired import share

    assert share(10, 100) == pytest.approx((10, 5.52, 17.44), abs=0.01)
    assert share(0, 100) == pytest.approx((0, 0, 3.70), abs=0.01)


@pytest.mark.parametrize(
    ("ours", "figure", "verdict"),
    [(105, "0.32 %", "met"), (280, "0.49 %", "undecided"), (500, "0.71 %", "missed")],
)
def test_always_on_includes_the_profile_between_windows(ours, figure, verdict):
    from targets import always_on

    step, pause = 10**7, 15 * 10**6
    series = [{"in": [step + pause, step, step], "after": [step, step + pause, step]}]
    samples = {"small_step": {"between": {"cushim": ours, "other": 100_000 - ours}}}
    results = made_up(recording=10) | {
        "windows": {"kernels": 9, "series": series},
        "profiles": {"samples": samples, "processes": [{"name": "bare", "proxy": False}]},
    }
    text, found = always_on(results)
    assert (f"timed: {figure}" in text, found) == (True, verdict), text


def test_profiles_and_groups_run_on_the_fake_driver(tmp_path):
    options = ["--fake", "--scale", "0.3", "--only", "profiles", "-o", tmp_path]
    subprocess.run([sys.executable, COMPARE, *options], check=True, timeout=300)
    options = ["--fake", "--scale", "0.005", "--only", "outside", "-o", tmp_path]
    subprocess.run([sys.executable, COMPARE, *options], check=True, timeout=300)
    samples = json.loads((tmp_path / "profiles.json").read_text())["samples"]
    for work in ("one_thread", "eight_threads"):
        assert samples[work]["bare"] and not {"cushim", "CUPTI"} & set(samples[work]["bare"])
        assert "cushim" not in samples[work]["floor"]
    assert {"cushim", "CUPTI", "driver"} <= {
        owner for kinds in samples.values() for owner in kinds["recording"]
    }
    outside = json.loads((tmp_path / "outside.json").read_text())
    assert len(outside["before"]["one_thread"]) == len(outside["after"]["one_thread"]) == 2
    wrapped = [each for each in outside["processes"] if each["name"] == "wrapped"]
    assert [(each["windows"], each["kernels"]) for each in wrapped] == [(1, 8000)] * 2
    tables = (tmp_path / "tables.md").read_text()
    assert "| Idle | Armed with `kernel:` | After a window |" in tables and "| samples |" in tables


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        *((["--scale", scale], "not above 0") for scale in ("0", "-1", "nan", "inf")),
        (["-o", f"{__file__}/results"], "Give -o another folder"),
    ],
)
def test_bad_options_are_refused_at_once(tmp_path, options, complaint):
    command = [sys.executable, COMPARE, *options]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_a_part_interrupted_many_times_leaves_earlier_results_and_nothing_else(tmp_path):
    earlier = json.dumps({"machine": {}, "scale": 7})
    (tmp_path / "turns.json").write_text(earlier)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, COMPARE, "--fake", "--only", "turns", "-o", tmp_path]
        variables = os.environ | {"TMPDIR": scratch}
        with subprocess.Popen(command, env=variables, stdout=PIPE, stderr=PIPE, text=True) as run:
            try:
                wait_for((tmp_path / "turns.unfinished.json").exists, timeout=200)
            finally:
                for _ in range(20):
                    run.terminate()
                    time.sleep(0.002)
            tables, errors = run.communicate(timeout=60)
        assert (run.returncode, os.listdir(scratch)) == (130, [])
    assert "Traceback" not in errors and "turns, at scale 7" in tables
    assert (tmp_path / "turns.json").read_text() == earlier


def test_it_runs_on_the_fake_driver(tmp_path):
    options = [
        "--fake",
        "--scale",
        "0.01",
        "--only",
        "calls",
        "turns",
        "windows",
        "million",
        "-o",
        tmp_path,
    ]
    done = subprocess.run(
        [sys.executable, COMPARE, *options], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = json.loads((tmp_path / "targets.json").read_text())
    per_call = [row for row in verdicts if row["target"].endswith(" ns")]
    assert len(per_call) == 6
    assert all(row["figure"] and row["figure"] in done.stdout for row in per_call)
    assert float(per_call[5]["figure"].split()[0]) > float(per_call[0]["figure"].split()[0])
    assert all("first" in row["figure"] for row in verdicts if row["what"].startswith("Pause"))
    assert "s for 10,000 kernels" in verdicts[-1]["figure"]
    recorded = json.loads((tmp_path / "turns.json").read_text())["recorded"]
    assert recorded["recording"]["kernels"] == recorded["floor"]["kernels"] > 10000
    assert recorded["after"]["kernels"] == 500
    assert recorded["armed"]["proxy"] and not recorded["armed"]["cupti"]
