"""Python's imports run one way. The contracts are in pyproject.toml."""

import re
import subprocess
import sys

from support.paths import CHECKOUT

LINT = "from importlinter.cli import lint_imports_command; lint_imports_command()"


def test_imports_keep_to_the_layers():
    command = [sys.executable, "-c", LINT, "--no-cache"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Contracts: [1-9]\d* kept, 0 broken", done.stdout), done.stdout
