"""A row in the table of analyses is all that an analysis needs to reach every output."""

from typing import get_type_hints

import pytest

from cushim.analysis import process, table
from cushim.analysis.table import ANALYSES, Analysis, Figures
from cushim.recording import slabs
from support.exports import export
from support.simulated import healthy, loop
from support.synthetic import process_of


def test_each_key_has_the_type_that_its_analysis_returns():
    returned = [(each.key, get_type_hints(each.figures)["return"]) for each in ANALYSES]
    assert returned == list(get_type_hints(Figures).items())


@pytest.fixture
def counting(monkeypatch):
    """Adds an analysis that counts kernels, and warns of their number."""

    def warnings(ledger):
        yield f"{sum(len(slab.kernels) for slab, _ in ledger.slabs)} kernels were counted"

    rows = (*ANALYSES, Analysis("counted", lambda basis: len(basis.recording.kernels), warnings))
    for module in (table, process):
        monkeypatch.setattr(module, "ANALYSES", rows)


def test_a_new_row_gives_a_key_and_a_warning_in_the_report(tmp_path, counting):
    found = process_of(tmp_path, loop(healthy))
    assert (found["counted"], found["warnings"]) == (360, ["360 kernels were counted"])


@pytest.mark.parametrize("whole_bytes", [slabs.WHOLE_BYTES, -1], ids=["whole", "in slabs"])
def test_a_new_rows_warning_reaches_an_export(tmp_path, monkeypatch, capsys, counting, whole_bytes):
    monkeypatch.setattr(slabs, "WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr(slabs, "SLAB_RECORDS", 100)
    export(loop(healthy).save(tmp_path), "perfetto", tmp_path / "trace")
    assert capsys.readouterr().err.count("360 kernels were counted") == 1
