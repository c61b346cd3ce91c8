"""A real recording of each format version opens, whole. Never write these files again."""

import hashlib

from support import format_1
from support.lab import report_of
from support.paths import EXAMPLES
from support.simulated import real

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


def test_the_recording_of_format_1_is_still_the_released_file():
    digest = hashlib.sha256((FORMAT_1 / "train.cushim").read_bytes()).hexdigest()
    assert digest == "8ee6449921fa1ec88e716ce3a0882528c4b5550cc9d099cbd6b90b58214ee7ff"


def test_every_field_of_every_record_of_format_1_is_read(tmp_path):
    kinds = format_1.check_whole(FORMAT_1 / "train.cushim")
    # These add NVTX ranges. integration/test_released_recordings.py has stacks and counters.
    for path in real("ranks", tmp_path).iterdir():
        kinds |= format_1.check_whole(path)
    assert kinds == set(range(format_1.EVENT, format_1.RANGES + 1))
