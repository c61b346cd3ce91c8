"""Processes that work side by side are compared, with or without ranks."""

import pytest

from cushim.analysis.report import build_report
from cushim.cli import main
from support.simulated import Machine

HOUR = 3600 * 10**6  # in microseconds


def job(folder, lengths=(100, 150, 100), apart=0, **each):
    """`each` gives a key of the process event, with a value for each process."""
    for at, length in enumerate(lengths):
        machine = Machine(pid=at + 1, **{key: values[at] for key, values in each.items()})
        if apart:
            machine.host = machine.gpu = 2000.0 + at * apart
            machine.writer = type(machine.writer)(pid=at + 1).open(round(machine.host * 1000))
        machine.repeat(lambda machine, length=length: (machine.layers(length), machine.wait()))
        machine.finish().save(folder, f"{at}.cushim")
    return build_report([folder])


def slow(report):
    return [each["title"] for each in report["findings"] if each["kind"] == "slow_rank"]


@pytest.mark.parametrize(
    ("keys", "title", "note"),
    [
        ({}, "Process 2 is slow", "3 processes have no rank"),
        ({"rank": [0, 0, 0]}, "Process 2 is slow", "3 processes share rank 0"),
        ({"job": [""] * 3}, "Process 2 is slow", "3 processes have no rank"),
        ({"host": "abc", "job": "xyz"}, "Process 2 on b is slow", "3 processes have no rank"),
    ],
)
def test_a_slow_process_is_found_without_ranks_of_its_own(tmp_path, capsys, keys, title, note):
    report = job(tmp_path, **keys)
    assert slow(report) == [title]
    assert [each.partition(",")[0] for each in report["notes"]] == [note]
    assert main(["report", str(tmp_path)]) == 0 and f"Note: {note}" in capsys.readouterr().out


def test_ranks_of_their_own_need_no_note(tmp_path):
    report = job(tmp_path, rank=[0, 1, 2])
    assert (slow(report), report["notes"]) == (["Rank 1 is slow"], [])


def test_separate_runs_in_one_folder_are_not_compared(tmp_path):
    report = job(tmp_path, job="xyz")
    assert (slow(report), report["notes"]) == ([], [])


def test_programs_that_a_job_runs_in_turn_are_not_compared(tmp_path):
    assert slow(job(tmp_path, apart=HOUR)) == []
