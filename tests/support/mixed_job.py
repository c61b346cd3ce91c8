"""A job with some of everything, for comparing what workers report with what one process does."""

import gzip

from cushim.cli import main
from support.synthetic import training_run
from support.watched import Watched

RANKS = 12
# `job` stands for the folder.
COMMANDS = [
    "report job",
    "report job --format json",
    "report job --format csv --rank 1-",
    "report job --format html",
    "report job --format json --window 1 --kernel gemm",
    "report job --window 7",
    "diff job job --format json",
]


def mixed_job(folder):
    """Ranks with windows and watched ones, and files that are packed, damaged or no recording."""
    paths = []
    for rank in range(RANKS):
        who = {"rank": rank, "pid": 5_000_000 + rank, "host": f"node{rank // 4}"}
        if rank % 3:
            writer = training_run(**who)
        else:
            writer = Watched(**who)
            for _ in range(25):
                writer.second({"gemm": 400 + rank, "_Z5scalePf": 100})
        paths.append(writer.save(folder, f"{rank}.cushim"))
    paths[1].with_suffix(".cushim.gz").write_bytes(gzip.compress(paths[1].read_bytes()))
    paths[1].unlink()
    damaged = bytearray(paths[2].read_bytes())
    damaged[-5] ^= 1
    paths[2].write_bytes(damaged)
    (folder / "other.cushim").write_text("This is no recording.")
    return folder


def outputs(capfd, command, *options):
    """The exit status, standard output and standard error, with whatever workers write there."""
    status = main([*command.split(), *options])
    return status, *capfd.readouterr()
