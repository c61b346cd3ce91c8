"""What the tests of exports share: the command, queries for Perfetto, and a hard recording."""

import random

from cushim.cli import main
from support.simulated import awkward_run

KERNELS = "select name, count(*), sum(dur) from slice where category = 'kernel' group by name"
ARROWS = """select a.name, b.category, count(*) from flow
    join slice a on a.id = slice_out join slice b on b.id = slice_in group by 1, 2"""


def export(source, form, output, *options):
    assert main(["export", str(source), "--format", form, "-o", str(output), *options]) == 0
    return output


def tangled_run():
    """Work that overlaps on one stream, graphs, clocks that disagree, and ranges that cross."""
    writer, rng = awkward_run(), random.Random(1)
    writer.open(10**9)
    for at in range(10**9, 10**9 + 100_000, 1000):
        graph = writer.call("cuGraphLaunch", at)
        for _ in range(3):
            start, length = at + rng.randint(-300, 900), rng.choice([0, 100, 2500])
            writer.kernel(f"node{length}", start, length, graph, graph=1)
        writer.copy(at + 50, 1500, 64, graph, graph=1)
        writer.kernel("no call", at + 10, 0)
        writer.range("job", at + 5, at + rng.randint(10, 5000), start_end=True)
    return writer.close(10**9 + 200_000)
