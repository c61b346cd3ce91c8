"""A real recording of each format version opens, whole. Never write these files again."""

from support.lab import report_of
from support.paths import EXAMPLES

# Format 1: five steps of examples/train.py on an H200. Its libraries' folders were taken out.
FORMAT_1 = EXAMPLES / "recording"


def test_a_recording_of_format_1_opens_whole():
    (process,) = report_of(FORMAT_1)["processes"]
    assert (process["complete"], process["warnings"]) == (True, [])
    (window,) = process["windows"]
    assert (window["start"], window["stop"], window["launches"]) == ("steady", "step:5", 1785)
    assert (len(process["kernels"]), sum(row["count"] for row in process["kernels"])) == (52, 1785)
    top = process["kernels"][0]
    assert "cutlass_80_simt_sgemm_128x64_8x5_nt_align1" in top["name"]
    assert (top["count"], round(top["total_ns"], -4)) == (85, 2_060_000)
    # Each step copies its tokens, and one scalar.
    assert sum(row["bytes"] for row in process["copies"]) == 5 * (16 * 128 * 8 + 4)
    assert (process["steps"]["count"], process["steps"]["launches_per_step"]) == (5, 357)
