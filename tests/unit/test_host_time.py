"""Where the host is while the GPU idles, on simulated loops whose pauses are known."""

import csv
import io

import pytest

from cushim.cli import main
from support.simulated import Machine, healthy, loop
from support.synthetic import process_of, with_untraced

MS = 1_000_000
PACKAGES = "/venv/lib/python3.12/site-packages"
MAIN = ("/job/train.py", "<module>", 39)
TRAIN = (f"{PACKAGES}/transformers/trainer.py", "Trainer.train", 1520)
NEXT = (f"{PACKAGES}/torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__", 741)
GET_ITEM = ("/job/train.py", "Documents.__getitem__", 17)
CHOICES = ("/usr/lib/python3.12/random.py", "Random.choices", 467)
GET = ("/usr/lib/python3.12/queue.py", "Queue.get", 180)
START = ("/usr/lib/python3.12/multiprocessing/process.py", "BaseProcess.start", 121)
SCORE = ("/job/train.py", "score", 8)


def sampled_pause(machine, length, *frames, every=500, **how):
    """As the proxy samples it: the end of a pause gets no sample."""
    for offset in range(every, length, every):
        end = round((machine.host + offset) * 1000)
        machine.writer.host_sample(end, every, machine.writer.stack(*frames), **how)
    machine.pause(length)


def work(machine, *frames, upload=True):
    if upload:
        machine.upload()
    stack = machine.writer.stack(*frames or [MAIN])
    machine.layers(stack=stack)
    machine.wait(stack=stack)


def run(folder, step):
    return process_of(folder, loop(step, measure="gpu,python"))


def savings(process):
    parts = [*process["time"]["working"].values(), *process["time"]["idle"].values()]
    assert min(parts) >= 0 and sum(parts) == pytest.approx(process["time"]["time_ns"])
    return {each["kind"]: round(each["saving_ns"] / MS) for each in process["findings"]}


def printed(folder, capsys, *options):
    capsys.readouterr()
    assert main(["report", str(folder), *options]) == 0
    return capsys.readouterr().out


def loading(machine):
    sampled_pause(machine, 5000, MAIN, TRAIN, NEXT, GET_ITEM)
    sampled_pause(machine, 3000, MAIN, TRAIN, NEXT, GET_ITEM, CHOICES)
    work(machine, MAIN, TRAIN)


def test_late_input_names_the_users_function_and_the_trainers_option(tmp_path):
    process = run(tmp_path, loading)
    (finding,) = process["findings"]
    assert savings(process) == {"input": 8}
    assert "in `Documents.__getitem__`, train.py:17." in finding["text"]
    assert finding["line"] == "train.py:17 in Documents.__getitem__"
    assert "dataloader_num_workers=8" in finding["advice"]
    places = [
        (row["name"], row["library_function"], row["activity"], round(row["idle_ns"] / MS))
        for row in process["host_time"]["places"]
    ]
    assert places == [
        ("train.py:17", None, "loading", 5),
        ("train.py:17", "Random.choices", "loading", 3),
    ]


def test_the_table_and_the_csv_have_the_places(tmp_path, capsys):
    run(tmp_path, loading)
    text = printed(tmp_path, capsys)
    assert "Where the host is while the GPU idles" in text
    assert "train.py:17 in Documents.__getitem__ > Random.choices (random.py)" in text
    rows = csv.DictReader(io.StringIO(printed(tmp_path, capsys, "--format", "csv", "--top", "1")))
    (row,) = (each for each in rows if each["section"] == "host_time")
    assert (row["name"], row["activity"]) == ("train.py:17", "loading")
    assert float(row["idle_ns"]) == pytest.approx(5 * MS, rel=0.01)


@pytest.mark.parametrize(
    ("frames", "cure"),
    [
        ((NEXT, GET_ITEM), "give the DataLoader num_workers=8"),
        ((NEXT, GET), "Raise the DataLoader's num_workers"),
        ((NEXT, START), "persistent_workers=True"),
        ((GET,), "Use more workers"),
        ((GET_ITEM,), "Load data in worker processes"),
    ],
)
def test_a_loader_is_input_wherever_it_runs_and_gets_its_own_cure(tmp_path, frames, cure):
    def step(machine):
        work(machine)
        sampled_pause(machine, 8000, MAIN, *frames)
        machine.launch("update", 100, stack=machine.writer.stack(MAIN))

    process = run(tmp_path, step)
    assert savings(process) == {"input": 8} and cure in process["findings"][0]["advice"]


def test_one_pause_is_shared_among_its_causes(tmp_path):
    def step(machine):
        sampled_pause(machine, 4000, MAIN, SCORE)
        sampled_pause(machine, 6000, MAIN, NEXT, GET_ITEM, collecting=True)
        sampled_pause(machine, 2000, MAIN, NEXT, GET_ITEM)
        work(machine)

    process = run(tmp_path, step)
    assert savings(process) == {"garbage_collection": 6, "pauses": 4, "input": 2}
    assert process["host_time"]["garbage_collection_ns"] == pytest.approx(6 * MS, rel=0.01)
    collection, function, _ = process["findings"]
    assert "gc.freeze()" in collection["advice"]
    assert function["title"] == "A slow host function holds the GPU up"
    assert "in `score`, train.py:8." in function["text"]


def collects_behind_queued_work(cost, collecting, scoring=0):
    """The GPU has 30 ms of work in a step, and the host never waits for it."""

    def step(machine):
        stack = machine.writer.stack(MAIN)
        machine.layers(1000, cost, count=20, stack=stack)
        sampled_pause(machine, collecting, MAIN, SCORE, collecting=True)
        sampled_pause(machine, scoring, MAIN, SCORE)
        for layer in range(10):
            machine.launch(f"adam_{layer}", 1000, cost, stack=stack)

    return loop(step, measure="gpu,python")


@pytest.mark.parametrize("lengths", [(10_000, 0), (7500, 2500)], ids=["alone", "in a function"])
def test_a_collection_that_only_tracing_exposes_is_no_finding(tmp_path, lengths):
    def saved(name, writer):
        return savings(process_of(tmp_path / name, writer))

    assert saved("bare", collects_behind_queued_work(600, *lengths)) == {}
    assert "garbage_collection" in saved("unknown", collects_behind_queued_work(1000, *lengths))
    traced = with_untraced(collects_behind_queued_work(1000, *lengths), 30_030_000)
    assert saved("known", traced) == {}


def test_a_collection_that_tracing_exposes_further_saves_what_it_would_untraced(tmp_path):
    true = savings(process_of(tmp_path / "bare", collects_behind_queued_work(600, 20_000)))
    traced = with_untraced(collects_behind_queued_work(850, 20_000), 38_000_000)
    assert savings(process_of(tmp_path / "traced", traced)) == true == {"garbage_collection": 8}


@pytest.mark.parametrize(
    ("function", "upload", "kind"),
    [("prepare", True, "input"), ("prepare", False, "pauses"), ("log_metrics", True, "pauses")],
)
def test_with_no_known_loader_input_is_what_comes_before_an_upload(
    tmp_path, function, upload, kind
):
    def step(machine):
        sampled_pause(machine, 8000, MAIN, ("/job/train.py", function, 5))
        work(machine, upload=upload)

    assert savings(run(tmp_path, step)) == {kind: 8}


def test_under_the_users_only_line_the_library_function_is_neither_the_loop_nor_a_leaf(tmp_path):
    wrapper = (f"{PACKAGES}/torch/utils/_contextlib.py", "decorator.<locals>.wrapper", 124)
    count = (TRAIN[0], "Trainer.floating_point_ops", 4080)

    def step(machine):
        sampled_pause(machine, 6000, MAIN, TRAIN, wrapper, count, CHOICES)
        sampled_pause(machine, 2000, MAIN, TRAIN, wrapper, count)
        work(machine, MAIN, TRAIN, upload=False)

    (finding,) = run(tmp_path, step)["findings"]
    where = "in `Trainer.floating_point_ops` (transformers/trainer.py), under train.py:39."
    assert finding["text"].endswith(f"100% of that {where}")


def test_a_function_that_also_launches_is_not_called_a_slow_host_function(tmp_path):
    def step(machine):
        sampled_pause(machine, 8000, MAIN, TRAIN)
        work(machine, MAIN, TRAIN, upload=False)

    assert run(tmp_path, step)["findings"][0]["title"] == "Host work holds the GPU up"


def test_a_data_library_that_runs_the_model_is_not_a_loader(tmp_path):
    outer = (MAIN, (f"{PACKAGES}/datasets/arrow_dataset.py", "Dataset.map", 9))

    def step(machine):
        sampled_pause(machine, 8000, *outer, SCORE)
        work(machine, *outer, upload=False)

    assert savings(run(tmp_path, step)) == {"pauses": 8}


def test_many_short_calls_of_a_host_function_are_not_slow_launches(tmp_path):
    def step(machine):
        for layer in range(10):
            machine.launch(f"gemm_{layer}", 100, stack=machine.writer.stack(MAIN))
            sampled_pause(machine, 800, MAIN, SCORE)

    assert savings(run(tmp_path, step)) == {"pauses": 7}


def test_only_time_in_which_the_gpu_idles_outside_calls_and_holds_counts(tmp_path):
    def step(machine):
        machine.layers(stack=machine.writer.stack(MAIN))
        sampled_pause(machine, 2000, MAIN, SCORE)
        machine.wait()
        began = machine.host
        sampled_pause(machine, 2000, MAIN, GET_ITEM)
        machine.host = began
        machine.call("cuMemAlloc_v2", 2000)
        began = round(machine.host * 1000)
        sampled_pause(machine, 2000, MAIN, CHOICES)
        machine.writer.event("pause", start_ns=began, end_ns=round(machine.host * 1000))

    host = run(tmp_path, step)["host_time"]
    assert host["idle_ns"] > 4 * MS and (host["sampled_ns"], host["places"]) == (0, [])


def test_a_stray_sample_does_not_speak_for_a_long_pause(tmp_path):
    def step(machine):
        sampled_pause(machine, 600, MAIN, SCORE, collecting=True)
        machine.pause(60_000)
        work(machine)

    process = run(tmp_path, step)
    assert savings(process) == {"input": 59} and "places" not in process["findings"][0]


def test_a_stack_that_lacks_its_outer_frames_counts_as_the_one_before(tmp_path):
    def step(machine):
        sampled_pause(machine, 1000, MAIN, SCORE)
        sampled_pause(machine, 7000, CHOICES)
        work(machine)

    (row,) = run(tmp_path, step)["host_time"]["places"]
    assert (row["function"], round(row["idle_ns"] / MS)) == ("score", 8)


def test_one_collection_is_no_habit(tmp_path):
    machine = Machine(measure="gpu,python").repeat(work, 6)
    sampled_pause(machine, 100_000, MAIN, collecting=True)
    assert savings(process_of(tmp_path, machine.repeat(work, 6).finish())) == {}


def test_without_samples_a_line_is_only_where_the_pauses_end(tmp_path, capsys):
    def step(machine):
        machine.pause(8000)
        work(machine, MAIN, TRAIN, upload=False)

    process = run(tmp_path, step)
    assert process["host_time"] is None
    assert "dataloader_num_workers" in process["findings"][0]["advice"]
    assert "Most of these pauses end at train.py:39" in " ".join(printed(tmp_path, capsys).split())
    assert process_of(tmp_path / "plain", loop(healthy))["host_time"] is None


def test_a_functions_name_cannot_command_the_terminal(tmp_path, capsys):
    def step(machine):
        sampled_pause(machine, 8000, MAIN, ("/job/\x1b[2J.py", "f\x1b[31m", 1))
        work(machine)

    run(tmp_path, step)
    text = printed(tmp_path, capsys)
    assert "\x1b" not in text and text.count(r"f\x1b[31m") == 2
