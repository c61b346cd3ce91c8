"""docs/tutorial.md: only the first finding is followed, again and again."""

import re
import sys
from importlib.util import find_spec

import pytest

from support.paths import EXAMPLES, GPU_PROGRAMS

OPTIONS = ["--measure", "operators", "--start", "steady", "--stop", "step:5"]
# The words of a cure, and the example's argument that applies it.
CURES = {
    "bf16=True": "bf16",
    "dataloader_num_workers": "workers",
    "larger batch": "batch32",
    'attn_implementation="sdpa"': "sdpa",
    "50,257 to 50,304": "pad",
}
TUNED_TOKENS = 32 * 512

pytestmark = [
    pytest.mark.skipif(not find_spec("accelerate"), reason="needs transformers and accelerate"),
    pytest.mark.usefixtures("keep"),
    pytest.mark.timing,
]


def kinds_beyond_the_hosts(process, untraced_ns):
    """A slow host leaves even a tuned model's GPU idle. The program's own clock must show that."""
    idle_ns = untraced_ns - sum(process["time"]["working"].values())
    of_host = [each for each in process["findings"] if each["kind"] in ("launches", "pauses")]
    assert not of_host or sum(each["saving_ns"] for each in of_host) <= 1.5 * idle_ns
    return [each["kind"] for each in process["findings"] if each not in of_host]


def test_the_first_findings_lead_to_all_fixes_and_their_savings_come_true(gpu):
    fixes, promised, speed = [], None, None
    for _ in range(len(CURES) + 1):
        run = gpu.wrap(
            sys.executable, EXAMPLES / "finetune.py", *fixes, options=OPTIONS, timeout=300
        )
        before, speed = speed, int(re.search(r"(\d+) tokens a second", run.stdout)[1])
        findings = run.process["findings"]
        print(fixes, speed, before and (promised, 1 - before / speed), run.stderr, sep="\n")
        assert not before or 0.5 <= promised / (1 - before / speed) <= 2
        if len(fixes) < len(CURES):
            (fix,) = [each for words, each in CURES.items() if words in findings[0]["advice"]]
            assert fix not in fixes
            fixes, promised = [*fixes, fix], findings[0]["saving_share"]
    # torch.compile does make it much faster still.
    assert kinds_beyond_the_hosts(run.process, TUNED_TOKENS / speed * 1e9) == ["elementwise_chains"]


@pytest.mark.parametrize("model", ["resnet", "vit"])
def test_a_well_tuned_model_gets_no_finding_but_for_a_slow_host(gpu, model):
    command = (sys.executable, GPU_PROGRAMS / "models.py", model, "bf16", "fused", "nhwc")
    run = gpu.wrap(*command, options=OPTIONS, timeout=300)
    print(run.stdout, run.stderr, run.process["time"], run.process["tracing"], sep="\n")
    untraced_ns = float(re.search(r"([\d.]+) ms a step", run.stdout)[1]) * 1e6
    assert run.process["steps"]["count"] == 5
    assert kinds_beyond_the_hosts(run.process, untraced_ns) == []
