"""The HTML page, in a real browser."""

import base64
import gzip
import json
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from cushim.cli import main
from cushim.reports.page import timeline
from cushim.text import printable
from support import lab, watched_runs
from support.paths import BENCHMARKS
from support.sampled import IDLE, MULTIPLY, sampled
from support.simulated import AWKWARD, Machine, awkward_run, healthy, late_input, loop, real
from support.synthetic import Writer
from support.watched import Watched

sys.path.insert(0, str(BENCHMARKS))
from reports_data import write_recording

BARS = "document.querySelector('#timeline .chart').data[0]"
RANGE = "document.querySelector('#timeline .chart').layout.xaxis.range"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("the page's tests need Chromium")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


def write_page(source, *options):
    path = Path(f"{source}.html")
    assert main(["report", str(source), "--format", "html", "-o", str(path), *options]) == 0
    assert path.stat().st_size < 10**7
    return path


def data_of(path):
    packed = re.search(r'id="data"[^>]*>([^<]*)<', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture
def show(browser):
    """Opens a recording's page, which must draw itself with no error and no request."""
    context = browser.new_context(viewport={"width": 1400, "height": 2400}, offline=True)
    context.set_default_timeout(120_000)
    trouble = []

    def open_page(source):
        page, address = context.new_page(), write_page(source).as_uri()
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("request", lambda made: made.url != address and trouble.append(made.url))
        page.goto(address)
        page.wait_for_selector("body[data-state=ready], body[data-state=failed]")
        assert trouble == []
        return page

    yield open_page
    context.close()
    assert trouble == []


def column(page, number):
    return page.locator(f"#kernels tbody tr:not(.group) td:nth-child({number})").all_inner_texts()


def drag(page, first, last):
    box = page.locator("#timeline .nsewdrag").first.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * first, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * last, middle, steps=3)
    page.mouse.up()


def until(page, condition):
    # Playwright's own waiting evaluates text, which the page's policy forbids.
    lab.wait_for(lambda: page.evaluate(condition))


def test_a_real_run_can_be_read_searched_sorted_and_zoomed(tmp_path, show):
    source = real("loader", tmp_path)
    (process,) = lab.report_of(source)["processes"]
    page = show(source)
    assert page.locator(".finding h3").all_inner_texts() == ["Input is late"]
    assert "idle: input is late" in page.inner_text("#split")
    assert page.locator("#steps .point").count() == process["steps"]["count"]
    assert "--measure gpu,python" in page.inner_text("#flame")
    assert "--measure gpu,counters" in page.inner_text("#timeline")

    assert page.locator("#kernels .group").first.inner_text().startswith("matmul")
    page.uncheck("#grouped")
    page.click("#kernels th >> text=Count")
    counts = sorted((row["count"] for row in process["steady"]["kernels"]), reverse=True)
    assert column(page, 3) == [f"{count:,}" for count in counts]
    page.fill("#kernels input[type=search]", "SDPA")
    assert set(column(page, 8)) == {"attention"}

    low, high = page.evaluate(RANGE)
    drag(page, 0.05, 0.15)
    until(page, f"{RANGE}[1] - {RANGE}[0] < {(high - low) / 8}")
    until(page, f"{BARS}.hovertext.some(text => text.startsWith('nvjet'))")
    page.locator("#steps .point").last.click(force=True)
    until(page, f"{BARS}.text.includes('step {process['steps']['count']}')")


def test_a_large_job_is_summed_and_its_slow_rank_is_there_in_detail(tmp_path, show, monkeypatch):
    monkeypatch.setattr(timeline, "_SINGLE_EVENTS", 8000)
    for rank in range(20):
        step, count = (late_input, 400) if rank == 13 else (healthy, 12)
        loop(step, count, rank=rank, pid=rank + 1).save(tmp_path / "job", f"{rank}.cushim")
    page = show(tmp_path / "job")
    assert "Rank 13 is slow" in page.inner_text("#findings")
    assert page.locator("#ranks tbody tr").count() == 20
    assert page.locator("#process option").count() == 8
    assert page.locator("#process option:checked").inner_text().startswith("rank 13 ")
    assert any(text.startswith("gemm_7<") for text in page.evaluate(f"{BARS}.hovertext"))
    page.click("text=Whole run")
    until(page, f"{BARS}.hovertext.some(text => text.includes('events, mostly matmul'))")
    assert page.evaluate(f"{BARS}.x.length") < 3000

    page.select_option("#process", index=0)
    until(page, "document.body.dataset.state == 'ready'")
    assert set(column(page, 3)) == {"11"}
    page.uncheck("#steady")
    assert set(column(page, 3)) == {"12"}
    page.check("#everyone")
    assert set(column(page, 3)) == {str(19 * 12 + 400)}


def test_the_users_text_stays_text_in_every_part(tmp_path, show):
    writer = awkward_run(measure="gpu,python")
    writer.open(10**9)
    stack = writer.stack(("/job/<i>.py", AWKWARD[2], 3), ("/job/b.py", AWKWARD[1], 4))
    writer.launch(AWKWARD[1], 10**9, 10**9 + 100, 10**8, stack=stack)
    writer.close(2 * 10**9).save(tmp_path / "job")
    awkward_run(pid=101).save(tmp_path / "job", "other.cushim")
    page = show(tmp_path / "job")
    assert page.evaluate("window.hacked") is None
    assert page.locator("img, b, i, a[href], svg a").count() == 0
    assert AWKWARD[1] in page.inner_text("h1") and AWKWARD[1] in page.inner_text("#findings")
    assert {printable(name)[:60] for name in AWKWARD[:5]} < {name[:60] for name in column(page, 9)}
    assert "<b>bold</b> &amp;" in page.text_content("#timeline .chart")
    assert "<b>bold</b> &amp;" in page.text_content("#flame .chart")
    page.locator(
        "#flame .slice", has_text="<b>bold</b> &amp; <a href='#'>%{x}</a> {{"
    ).first.click()
    until(page, "document.querySelector('#flame .chart').data[0].level != '0'")


def test_counters_lie_under_the_timeline_and_empty_parts_say_what_would_fill_them(tmp_path, show):
    writer = sampled([MULTIPLY] * 5 + [None] * 2 + [IDLE] * 3)
    writer.call("cuStreamSynchronize", 1100, 300)
    writer.close(2000).exit().save(tmp_path / "job")
    Writer(pid=101, measure="calls").exit().save(tmp_path / "job", "other.cushim")
    page = show(tmp_path / "job")
    tensor = page.evaluate("document.querySelector('#timeline .chart').data[2].y")
    assert tensor == [90] * 5 + [None] + [0] * 3 + [None]
    page.select_option("#process", index=1)
    until(page, "document.body.dataset.state == 'ready'")
    for part in ("split", "steps", "timeline", "kernels", "flame"):
        assert page.locator(f"#{part} .note code").count(), part


def test_summing_a_timeline_loses_no_event_and_no_time(tmp_path):
    source = tmp_path / "large.cushim"
    write_recording(source, 200_000)
    (process,) = lab.report_of(source)["processes"]
    data = data_of(write_page(source))
    tracks = data["processes"][0]["detail"]["timeline"]["tracks"]
    (stream,) = (each for each in tracks if data["names"][each["label"]] == ["GPU 0: stream 7"])
    assert sum(stream["count"]) == 200_000 > 2 * len(stream["count"])
    busy = sum(stream["length"]) - sum(stream["idle"])
    assert busy == sum(row["total_ns"] for row in process["kernels"])


def test_long_names_that_do_not_compress_give_way_to_the_size_limit(tmp_path):
    machine, rng = Machine(), random.Random(0)
    for at in range(4000):
        machine.launch("k", 10)
        machine.writer.range(rng.randbytes(1000).hex(), 10**6 + at * 100, 10**6 + at * 100 + 50)
    names = data_of(write_page(machine.finish().save(tmp_path)))["names"]
    assert len(names) > 4000 and 100 < max(len(name[-1]) for name in names) < 2000


def test_the_page_leads_with_steady_steps_and_own_time(show, tmp_path):
    machine = Machine()
    machine.launch("autotune", 900_000)
    machine.wait()
    page = show(machine.repeat(healthy).finish().save(tmp_path))
    assert "steady steps" in page.locator(".facts").inner_text()
    assert "autotune" not in column(page, 9)
    page.uncheck("#steady")
    assert column(page, 9)[0] == "autotune"
    assert column(show(real("pdl", tmp_path)), 1) == ["97.7%", "2.3%"]


def test_the_page_does_not_advise_the_options_that_were_given(show, tmp_path):
    writer = Writer(start="steady").open(1000, "steady")
    writer.call("cuLaunchKernel", 1100, flags=0)
    text = show(writer.close(2000).exit().save(tmp_path)).locator("main").inner_text()
    assert "No loop was found" in text and "No kernel was timed" in text
    assert "--start steady" not in text and not re.search("--measure gpu(?!,[cp])", text)


def headings(page):
    return page.locator("h2:visible").all_inner_texts()


def test_a_watched_run_leads_with_its_incident_and_has_no_empty_panel(show, tmp_path):
    writer = watched_runs.steady(kernels=dict.fromkeys(AWKWARD, 50))
    watched_runs.stack(writer, watched_runs.hang(writer, AWKWARD[1]), f"a.py:1 {AWKWARD[1]}")
    watched_runs.end(writer).save(tmp_path / "out")
    page = show(tmp_path / "out")
    assert headings(page) == [
        "Incidents",
        "Step time, as watched",
        "Busy share over time",
        "Sampled kernels",
    ]
    assert page.locator("#sampled tbody tr").count() == len(AWKWARD)
    assert page.evaluate("document.querySelector('#watched-steps .chart').data[1].y[0]") == 100
    text = page.inner_text("body")
    assert "--measure" not in text and printable(AWKWARD[1]) in page.inner_text("#incidents")
    assert not page.locator("main img").count()


def test_watched_ranks_are_side_by_side_and_each_shows_what_it_has(show, tmp_path):
    short = watched_runs.go_on(Watched(**watched_runs.ranked(0)), 9, {}, flags=3)
    watched_runs.end(short).save(tmp_path / "out", "0.cushim")
    both = watched_runs.steady(**watched_runs.ranked(1)).open(1000, "manual")
    both.launch("traced", 1100, 1200, 500)
    watched_runs.end(both.close(5000, "manual")).save(tmp_path / "out", "1.cushim")
    page = show(tmp_path / "out")
    assert "Launches in a second over time" in headings(page) and "Timeline" not in headings(page)
    assert "too short to be sampled" in page.inner_text("#watched-load")
    assert page.locator("#watched-ranks tbody tr").count() == 2
    page.select_option("#process", "1")
    page.wait_for_selector("#kernels td.name")
    assert {"Busy share over time", "Sampled kernels", "Timeline"} <= set(headings(page))
