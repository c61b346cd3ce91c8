"""What keeps the report of thousands of processes quick and short changes none of its figures."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cushim.analysis.base.order import median, quantiles
from cushim.cli import main
from cushim.reports.indented import indented_json
from support.watched import Watched

_PLAIN = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=4)
_VALUES = st.recursive(
    _PLAIN, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(_PLAIN, inner)
)


@settings(deadline=None, max_examples=200)
@given(_VALUES)
def test_indented_json_is_the_librarys(value):
    assert indented_json(value) == json.dumps(value, indent=2)


def test_indented_json_refuses_what_is_no_json():
    with pytest.raises(ValueError, match="not JSON compliant"):
        indented_json({"a": [float("nan")]})


def test_medians_and_quantiles_are_numpys():
    chance, shares = np.random.default_rng(0), (0, 0.1, 0.5, 0.75, 0.9, 1)
    for size in range(1, 200):
        values = chance.lognormal(18, 1, size)
        assert median(values) == np.median(values)
        assert quantiles(values, *shares) == np.quantile(values, shares).tolist()


def test_the_text_of_a_large_job_shows_its_culprit_and_every_warning(tmp_path, capsys):
    for rank in range(70):
        writer = Watched(rank=rank, pid=1000 + rank)
        writer.second({"gemm": 500})
        if rank == 41:
            writer.incident("fault", "illegal address", "in gemm", error=700)
        if rank in (7, 8, 9):
            writer.event("warning", code="disk", text="the disk is slow")
        writer.exit(writer.time).save(tmp_path, f"{rank}.cushim")

    def report(*options):
        assert main(["report", str(tmp_path), "--jobs", "1", *options]) == 0
        return capsys.readouterr().out

    text = report()
    assert text.count("== rank ") == 4 and "== rank 41 " in text
    assert "== 66 more processes" in text and "Warning: ranks 7-9: the disk is slow" in text
    assert report("--top", "0").count("== rank ") == 70
    assert report("--rank", "0-63").count("== rank ") == 64
