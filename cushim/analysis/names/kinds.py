"""What sort of work a kernel does, judged by its name."""

import re
from functools import cache

import numpy as np

from cushim.analysis.names.demangle import demangle
from cushim.analysis.names.shorten import without_signature
from cushim.recording.tables import Column, Recording

COMMUNICATION = "communication"
# The first rule that matches wins: attention and convolutions are often built from CUTLASS, and
# Triton names an elementwise kernel after all the operators that are fused into it.
_RULES = [
    (COMMUNICATION, r"^_*nccl|nvshmem|mscclpp|all_?reduce|cross_device_reduce|deep_ep::"),
    ("elementwise", r"^triton_poi_"),
    ("reduction", r"^triton_(red|per)_"),
    ("attention", r"flash|fmha|attention|sdpa|attn"),
    ("convolution", r"conv(?!ert)|fprop|dgrad|wgrad|winograd"),
    ("elementwise", r"elementwise|multi_tensor_apply"),
    ("matmul", r"gemm|gemv|nvjet|cutlass|cublas|xmma|matmul|^triton_tem_|marlin|^dot_"),
    ("reduction", r"reduc|norm|softmax|gammabeta|bn_[fb]w|scan|sort|topk|pool|nll_loss|cupy_sum"),
    ("elementwise", r"pointwise|^loop_\w*fusion|^wrapped_|^cupy_|dropout|catarray"),
]
_PATTERNS = [(kind, re.compile(pattern)) for kind, pattern in _RULES]
KINDS = ("matmul", "attention", "convolution", "reduction", "elementwise", "other", COMMUNICATION)


@cache
def kind_of(mangled: str) -> str:
    name = without_signature(demangle(mangled)).lower()
    return next((kind for kind, pattern in _PATTERNS if pattern.search(name)), "other")


def kinds_of_shapes(recording: Recording) -> Column:
    """For each shape, a position in KINDS."""
    names, positions = np.unique(recording.shapes.name, return_inverse=True)
    kinds = [KINDS.index(kind_of(recording.names[name])) for name in names.tolist()]
    return np.array(kinds, np.uint8)[positions]
