"""The verdict on a hang, in `top`, `serve` and `status`."""

import json
import os
import time

import pytest

from cushim.cli import main, remote
from cushim.launch.remote import Peer
from support.growing import Following, running
from support.hung import live_members

SLEEPS = "Rank 1 has not reached all-reduce 95 (1.10 MB), for which ranks 0, 2 have waited"


def passes(following, seconds, *alive):
    for _ in range(seconds):
        for each in alive:
            each.stand(1).flush()
        following.poll()


def causes(following):
    return [(each.cause, {one.rank for one in each.culprits}) for each in following.follower.hangs]


@pytest.fixture
def job(tmp_path):
    following = Following(tmp_path)
    ranks = live_members(tmp_path, 3)
    following.poll()
    return following, *ranks


def test_top_gives_one_verdict_in_place_of_each_ranks_hang(job):
    following, first, sleeps, last = job
    for each in first.wait(), sleeps.sleep(), last.wait():
        each.flush()
    lines = following.screen(width=120)
    assert lines[1:4] == [
        f"STALL: {SLEEPS} 5 s",
        "  Its GPU is idle, and it stands at ranks.py:14.",
        "",
    ]
    assert lines[5].split()[0] == "1" and lines[5].endswith("running, culprit")
    (sample,) = following.poll().named("hang_culprit")
    assert (sample.labels["rank"], sample.labels["verdict"], sample.value) == ("1", "host", 1)


def test_nobody_is_blamed_while_lulls_begin_and_end_a_moment_apart(job):
    following, first, sleeps, last = job
    first.wait().flush(), sleeps.stand(4).flush(), last.stand(4).flush()
    following.poll()
    assert causes(following) == [(None, set())]
    sleeps.sleep().flush(), last.wait().flush()
    passes(following, 20, first, sleeps, last)
    assert causes(following) == [("host", {1})]
    sleeps.go_on(1).flush()
    following.poll()
    assert causes(following) == [(None, set())]
    first.go_on(1).flush(), last.go_on(1).flush()
    following.poll()
    assert causes(following) == []


def test_a_rank_that_runs_on_is_blamed_once_its_lull_is_overdue(job):
    following, first, runs, last = job
    first.wait().flush(), last.wait().flush(), runs.work(5).flush()
    for _ in range(4):
        runs.work(1).flush()
        passes(following, 1, first, last)
    assert causes(following) == [("running", {1})]


def test_a_culprit_that_is_killed_is_dead_within_seconds_and_stays_so(job):
    following, first, sleeps, last = job
    for each in first.wait(), sleeps.sleep(), last.wait():
        each.flush()
    passes(following, 4, first, last)
    assert causes(following) == [("died", {1})]
    first.stand(1200).flush(), last.stand(1200).flush()
    following.poll(after=1200)
    assert causes(following) == [("died", {1})] and len(following.follower.processes) == 2


def test_a_long_hang_is_judged_from_the_past_and_from_files_that_are_old(tmp_path):
    first, gone, last = live_members(tmp_path, 3)
    gone.leave().flush()
    os.utime(gone.paths[0], (time.time() - 3000,) * 2)
    for each in first, last:
        each.wait().stand(2995).flush()
    following = Following(tmp_path)
    passes(following, 3, first, last)
    assert causes(following) == [("died", {1})]
    assert following.follower.hangs[0].text == "It has exited."


def test_a_lull_whose_end_was_lost_does_not_stay_open(job):
    following, *ranks = job
    for each in ranks:
        each.wait().flush()
    following.poll()
    assert causes(following) == [("network", set())]
    for each in ranks:
        each.event("lull_end", lull=1, time_ns=each.time)
        each.data[-9] ^= 1
        each.work(10).flush()
    following.poll()
    assert causes(following) == []


def test_status_finds_the_culprit_under_another_hosts_launcher(tmp_path, monkeypatch, capsys):
    first, sleeps, last = live_members(tmp_path, 3, jobs=["here", "there", "there"])
    for each in first.wait(), sleeps.sleep(), last.wait():
        each.flush()
    status = {"state": "armed", "watch": "step 31", "job": "here", "recording": str(first.paths[0])}
    monkeypatch.setattr(remote, "survey", lambda: [Peer("", 100, status)])
    with running(first, sleeps, last, steps=0, still_ms=10**6):
        assert main(["status"]) == 0
        text = capsys.readouterr().out
        assert main(["status", "--json"]) == 0
    assert SLEEPS in text and text.endswith("Its GPU is idle, and it stands at ranks.py:14.\n")
    (process,) = json.loads(capsys.readouterr().out)
    assert (process["verdict"], process["culprit"]) == ("host", False)
    assert process["verdict_text"].startswith(SLEEPS)
