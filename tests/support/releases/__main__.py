"""Keep a release's surface and plugin header, for tests/integration/test_released_interface.py."""

import argparse
import shutil
import tempfile
from pathlib import Path

from support.lab import Lab
from support.releases import KEPT, has_commit, release
from support.releases.surface import PARTS, Surface


def main() -> None:
    parser = argparse.ArgumentParser(prog="make snapshot", description=__doc__)
    parser.add_argument("commit", help="the released commit's hash, or its tag")
    commit = parser.parse_args().commit
    if "/" in commit or not has_commit(commit):
        parser.error(f"{commit} is not the hash or the tag of a commit in this checkout")
    built = release(commit)
    with tempfile.TemporaryDirectory(prefix="cushim-surface-") as scratch:
        surface = Surface(Lab(Path(scratch)), built.variables, lambda: built.vendored)
        facts = {part: surface.facts(part) for part in PARTS}
    folder = KEPT / commit
    folder.mkdir(exist_ok=True)
    for part, lines in facts.items():
        (folder / f"{part}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
    shutil.copy(built.generated / "src/include/cushim_plugin.h", folder)
    print(f"Wrote {folder}. Commit it, and name the release in docs/interface.md.")


main()
