"""The metrics that a GPU has."""

import difflib
import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass

from cushim.counters.sampler import Sampler

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_PER_SECOND = ".sum.per_second"
# These are for CUPTI's three types of metric: counter, ratio and throughput. Before CUDA 13 it
# lists no endings itself.
_USUAL_ENDINGS = ((_OF_PEAK, _PER_SECOND, ".sum", ".avg"), (".pct", ".ratio"), (_OF_PEAK,))


@dataclass(frozen=True)
class Metric:
    """NVIDIA's base metric. `--metrics` takes its name with one of the endings."""

    name: str
    unit: str
    description: str
    endings: tuple[str, ...]  # the most useful first


@dataclass(frozen=True)
class Catalogue:
    chip: str
    metrics: Sequence[Metric]

    def matching(self, pattern: str) -> list[Metric]:
        """The metrics with this text or glob in a name or description, or with this whole name."""
        glob = f"*{pattern.lower()}*"
        return [
            metric
            for metric in self.metrics
            if any(
                fnmatch.fnmatchcase(text.lower(), glob)
                for text in (metric.name, metric.description)
            )
            or pattern.removeprefix(metric.name) in metric.endings
        ]

    def nearest(self, name: str, count: int = 3) -> list[str]:
        """The whole names that come closest to a name that is unknown, the best first."""
        group, separator, rest = name.partition("__")
        stem, dot, ending = rest.partition(".")
        by_name = {metric.name: metric for metric in self.metrics}
        base = group + separator + stem
        if base in by_name:
            endings = by_name[base].endings
            close = difflib.get_close_matches(dot + ending, endings, count, 0.5)
            return [base + each for each in close or endings[:count]]
        names = []
        for each in difflib.get_close_matches(base, by_name, count, 0.6):
            endings = by_name[each].endings
            names.append(each + (dot + ending if dot + ending in endings else endings[0]))
        return names


def read_catalogue(sampler: Sampler, gpu: str) -> Catalogue:
    """`gpu` may also be a chip, such as GH100, which need not be in this machine."""
    chip, *lines = sampler.run("list", gpu).splitlines()
    metrics = []
    for line in lines:
        name, unit, description, kind, listed = line.split("\t")
        usual, endings = _USUAL_ENDINGS[int(kind)], listed.split()
        first = [each for each in usual if each in endings or not endings]
        first.sort(key=lambda each: each != _PER_SECOND or "bytes" not in name)
        metrics.append(Metric(name, unit, description, tuple(dict.fromkeys(first + endings))))
    # The groups that NVIDIA's own tools use repeat the plain names, behind a capital prefix.
    return Catalogue(chip, sorted(metrics, key=lambda each: (each.name[:1].isupper(), each.name)))
