"""Real kernels' names: the kind of each, and those that libstdc++ refuses to demangle."""

from pathlib import Path

import pytest

from cushim.analysis.names.demangle import demangle
from cushim.analysis.names.kinds import kind_of

DATA = Path(__file__).parent.parent / "data"
LONG = (DATA / "long-kernel-names.txt").read_text().split()
# These names do not say what their kernels do, or say more than that.
MISJUDGED = {
    "_finish_materialized_scores_with_sink_candidate_block_kernel",
    "_fused_kv_compress_norm_rope_insert_sparse_attn",
    "chunk_scaled_dot_kkt_fwd_kernel",
    "kernel_cutlass_kernel_vllmv1attentionopsdeepseek_v4_opsdequant_gather_k_cutedslDequantGatherKCac",
}


def test_real_names_get_their_kinds():
    lines = (DATA / "kernel-kinds.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    assert {name for kinds, name in rows if kind_of(name) not in kinds.split("|")} == MISJUDGED


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("_ZN10flashinfer4norm13RMSNormKernelILj8EfEEvPT0_", "reduction"),
        ("_Z5solveIN7cutlass6half_tEEvPT_", "other"),
        ("_Z5relaxP11GemmProblem", "other"),
        ("block_all_reduce_sum_f32", "reduction"),
        ("all_gather_matmul_kernel", "matmul"),
        *((name, "convolution") for name in LONG),
    ],
    ids=lambda value: value[:40],
)
def test_neither_a_library_nor_a_parameter_decides_the_kind(name, kind):
    assert kind_of(name) == kind


def test_a_name_that_is_too_long_for_libstdcxx_keeps_its_beginning():
    first, second = map(demangle, LONG)
    assert first.startswith("cutlass__5x_cudnn::Kernel<cutlass__5x_cudnn::conv::kernel::Implicit")
    assert "GemmShape<64, 64, 32>" in first and "GemmShape<64, 128, 16>" in second


def test_names_that_differ_only_in_what_is_left_out_stay_apart():
    other = LONG[0].replace("SwizzleILi4E", "SwizzleILi8E")
    assert other != LONG[0] and demangle(other) != demangle(LONG[0])
    assert demangle(other).partition("#")[0] == demangle(LONG[0]).partition("#")[0]


@pytest.mark.parametrize(
    ("name", "beginning"),
    [("_ZN2ns4gemmILi64E$$EEvv", "ns::gemm<64, ...#"), ("_Z4reluPf$$", "relu(float*, ...#")],
)
def test_a_name_with_an_unknown_construct_is_demangled_up_to_it(name, beginning):
    assert demangle(name).startswith(beginning)
