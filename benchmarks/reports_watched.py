"""Time `report`, `export` and `diff` on a week of one watched process."""

import tempfile
from multiprocessing import get_context
from pathlib import Path

from reports import COMMANDS, measure


def write(folder: Path) -> None:
    from reports_data import write_watched

    folder.mkdir()
    write_watched(folder, days=7)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "week")
        # A child's peak memory starts from its parent's.
        writer = get_context("spawn").Process(target=write, args=(folder,))
        writer.start()
        writer.join()
        for name in COMMANDS:
            cost = measure(name, folder, runs=2)
            figures = f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f} CPU)"
            print(f"{name:9}{figures} {cost.peak_bytes / 1e6:4.0f} MB", flush=True)


if __name__ == "__main__":
    main()
