"""`cushim diff`, and its use as a gate."""

import json

import pytest

from cushim.cli import main
from support.simulated import Machine, awkward_run, healthy, late_input, loop, real
from support.synthetic import Writer, training_run


def run_with(count=12, seed=0, jitter=0.02, rank=None, **lengths):
    """A step of twenty kernels of 100 us, and of those that are named."""

    def step(machine):
        machine.layers(count=20)
        for name, length in lengths.items():
            machine.launch(name, length)

    process = {} if rank is None else {"rank": rank, "pid": rank + 1}
    return loop(step, count, seed=seed, jitter=jitter, **process)


@pytest.fixture
def diff(tmp_path, capsys):
    def run(before, after, *options):
        folders = []
        for name, side in (("before", before), ("after", after)):
            folders.append(str(tmp_path / name))
            for position, writer in enumerate(side if isinstance(side, list) else [side]):
                writer.save(tmp_path / name, f"{position}.cushim")
        status = main(["diff", *folders, *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out and "json" in options else out, err

    return run


def verdicts(result):
    return {row["name"]: row["verdict"] for row in result["kernels"] if row["verdict"] != "same"}


def test_kernels_that_changed_came_or_went_are_told_from_noise(diff):
    before = run_with(slow=200, fast=200, old=50)
    after = run_with(count=30, seed=1, slow=260, fast=180, fresh=70)
    status, result, _ = diff(before, after, "--format", "json")
    assert status == 0 and result["per_step"]
    assert verdicts(result) == {"fresh": "new", "slow": "slower", "old": "gone", "fast": "faster"}
    assert list(verdicts(result)) == [row["name"] for row in result["kernels"][:4]]
    assert result["kernels"][1]["change"] == pytest.approx(0.3, abs=0.02)
    assert result["gpu_time"]["change_ns"] == pytest.approx(60_000, abs=8000)


def test_one_change_is_real_in_steady_steps_and_noise_in_ragged_ones(diff):
    def verdict(jitter):
        runs = run_with(jitter=jitter, k=200), run_with(seed=1, jitter=jitter, k=220)
        return diff(*runs, "--kernel", "k", "--format", "json")[1]["gpu_time"]["verdict"]

    assert (verdict(0.01), verdict(0.5)) == ("slower", "same")


def test_the_table_names_what_changed_and_no_more(diff):
    _, text, _ = diff(run_with(k=200), run_with(seed=1, k=300))
    assert "Kernels: 1 of 21 changed" in text and "gemm_" not in text
    assert [line.split()[0] for line in text.splitlines() if line.endswith(" k")] == ["slower"]


@pytest.mark.parametrize(
    ("length", "options", "status"),
    [
        (1000, [], 0),
        (1100, [], 0),
        (1200, [], 1),
        (500, [], 0),
        (1100, ["--kernel", "k"], 1),
        (1200, ["--top", "1", "--kernel", "gemm_*"], 0),
    ],
)
def test_the_gate_fails_only_beyond_its_limit(diff, length, options, status):
    found, _, err = diff(
        run_with(k=1000), run_with(seed=1, k=length), "--fail-over", "5%", *options
    )
    assert found == status and ("FAILED" if status else "passed") in err


def test_a_slow_loader_fails_the_gate_on_step_time_only(diff):
    runs = loop(healthy), loop(late_input)
    assert diff(*runs, "--fail-over", "5%")[0] == 0
    assert diff(*runs, "--fail-over", "5%", "--fail-on", "step")[0] == 1


def test_real_runs_of_one_model_differ_in_step_time_and_not_in_gpu_time(tmp_path):
    folders = [str(real(name, tmp_path)) for name in ("healthy", "loader")]
    assert main(["diff", *folders, "--fail-over", "5%"]) == 0
    assert main(["diff", *folders, "--fail-over", "5%", "--fail-on", "step"]) == 1


def untimed():
    writer = Writer(measure="calls").open(1000)
    writer.call("cuLaunchKernel", 1100, flags=0)
    return writer.close(2000).exit()


def test_the_gate_refuses_whatever_could_hide_a_regression(diff, tmp_path):
    for runs in ((untimed(), run_with()), (run_with(), untimed())):
        status, out, err = diff(*runs, "--fail-over", "5%")
        assert (status, out) == (2, "") and "no GPU times" in err
    lossy = training_run()
    lossy.event("dropped", what="gpu", count=5)
    assert diff(training_run(), lossy, "--fail-over", "5%")[0] == 2
    assert diff(run_with(k=10), run_with(), "--fail-over", "5%", "--kernel", "k")[0] == 2
    assert diff(run_with(), run_with(), "--fail-over", "5%", "--kernel", "absent")[0] == 2
    assert main(["diff", str(tmp_path / "before"), str(tmp_path / "no"), "--fail-over", "5%"]) == 2
    (tmp_path / "after" / "broken.cushim").write_bytes(b"not a recording at all")
    status, _, err = diff(run_with(), run_with(), "--fail-over", "5%")
    assert status == 2 and "broken.cushim" in err


@pytest.mark.parametrize("limit", ["0.05", "5", "-5%", "nan%", "%"])
def test_a_limit_must_be_a_percentage(limit, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["diff", "a", "b", f"--fail-over={limit}"])
    assert stop.value.code == 2 and "write it as 5%" in capsys.readouterr().err


def test_without_steps_totals_are_compared_and_noise_is_unknown(diff):
    def once(length):
        machine = Machine()
        machine.launch("solve", length)
        return machine.finish()

    status, result, _ = diff(once(100), once(150), "--format", "json", "--fail-over", "5%")
    assert status == 1 and not result["per_step"] and not result["gate"]["passed"]
    assert (result["gpu_time"]["change"], result["gpu_time"]["noise_ns"]) == (0.5, None)
    assert "only the run before has steps" in diff(run_with(), once(100))[1]


def test_jobs_are_compared_by_their_average_rank_or_by_the_chosen_one(diff):
    before = [run_with(rank=rank, jitter=0, k=100) for rank in (0, 1)]
    after = [run_with(rank=0, jitter=0, k=100), run_with(rank=1, jitter=0, k=300)]
    for options, change in (([], 100_000), (["--rank", "1"], 200_000), (["--rank", "0"], 0)):
        result = diff(before, after, "--format", "json", *options)[1]
        assert result["gpu_time"]["change_ns"] == change


def test_a_folder_of_several_runs_is_refused(diff):
    runs = [Writer(pid=pid, job=f"job {pid}").open(1000).close(2000) for pid in (1, 2)]
    status, _, error = diff(run_with(k=100), runs, "--fail-over", "5%")
    assert (status, "are of different runs" in error) == (2, True)


def test_awkward_names_stay_text(diff):
    _, text, _ = diff(run_with(), awkward_run(), "--top", "0")
    assert r"escape\x1b[31m line\nbreak" in text and r"\xff\xfe" in text
    assert text.replace("\n", "").isprintable()
