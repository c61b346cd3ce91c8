"""What an armed step trigger adds to a launch, beyond an armed `launch:` trigger."""

import random
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import loops
from support.lab import Lab

NEVER = 10**12
TRIGGERS = [f"launch:{NEVER}", f"step:{NEVER}", "slow-step:1000000x"]

rows = loops.real("plain")
starts = loops.step_starts(rows)
sequences = {
    "a training step": [row[2] for row in rows if row[2]][starts[5] : starts[6]],
    "one kernel": [1],
    "no loop": random.Random(1).choices(range(1, 60), k=100_000),
}
with tempfile.TemporaryDirectory() as folder:
    lab = Lab(Path(folder))
    program = lab.compile(Path(__file__).with_suffix(".c"))
    for name, sequence in sequences.items():
        Path(folder, "sequence").write_text("\n".join(map(str, sequence)))
        with redirect_stdout(None):  # the lab names each program that it runs
            rounds = [
                [float(lab.measure(program, "sequence", start=start).stdout) for start in TRIGGERS]
                for _ in range(7)
            ]
        base, step, slow = map(min, zip(*rounds, strict=True))
        print(f"{name}: {base:.0f} ns; step +{step - base:.0f} ns; slow-step +{slow - base:.0f} ns")
