"""GPU time by Python stack, as a tree of bounded size."""

import heapq
import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from cushim.analysis.lines.model import Python
from cushim.analysis.lines.stacks import gpu_time_by_stack
from cushim.analysis.names.kinds import kind_of
from cushim.recording.tables import Recording
from cushim.reports.page.names import Names

_MAX_NODES = 1500
_LEAST_SHARE = 0.0005
# Each of PyTorch's modules is called through these, which would make up most of the height.
_PLUMBING = re.compile(r"[\w.<>]*(_call_impl|decorate_context)[\w.<>]* \(torch/.*")


@dataclass
class _Node:
    ns: int = 0
    children: dict[tuple[str, bool], "_Node"] = field(default_factory=lambda: defaultdict(_Node))


def flame_of(recording: Recording, python: Python | None, names: Names) -> dict[str, Any] | None:
    """The widest nodes, each after its parent."""
    if not python or not python["gpu_ns_with_line"]:
        return None
    root = _Node()
    for (*frames, work), ns in gpu_time_by_stack(recording).items():
        node = root
        node.ns += ns
        path = [(frame, False) for frame in frames if not _PLUMBING.fullmatch(frame)]
        for key in (*path, (work, True)):
            node = node.children[key]
            node.ns += ns

    own_files = {row["name"].rpartition(":")[0] for row in python["lines"] if row["own"]}
    flame: dict[str, Any] = {"name": [], "parent": [], "ns": [], "sort": [], "depth": 0}
    order = itertools.count(1)
    waiting = [(-root.ns, 0, -1, 1, ("all GPU time", False), root)]
    while waiting and len(flame["ns"]) < _MAX_NODES:
        _, _, parent, depth, (label, is_work), node = heapq.heappop(waiting)
        for key, child in node.children.items():
            if child.ns >= _LEAST_SHARE * root.ns:
                entry = (-child.ns, next(order), len(flame["ns"]), depth + 1, key, child)
                heapq.heappush(waiting, entry)
        flame["name"].append(names.kernel(label) if is_work else names.text(label))
        flame["parent"].append(parent)
        flame["ns"].append(node.ns)
        flame["sort"].append(_sort(label, is_work, own_files))
        flame["depth"] = max(flame["depth"], depth)
    return flame


def _sort(label: str, is_work: bool, own_files: set[str]) -> str:
    if is_work:
        return "copies" if label in ("[copy]", "[memset]") else kind_of(label)
    return "own" if label.partition(" (")[2].rpartition(":")[0] in own_files else "library"
