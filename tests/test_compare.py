"""The benchmark in benchmarks/compare: its statistics, its verdicts, and a run on the fakes."""

import json
import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

COMPARE = Path(__file__).resolve().parents[1] / "benchmarks" / "compare"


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
