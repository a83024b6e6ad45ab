import pytest

from inductor_rig.analysis.slowdowns.matching import matched
from inductor_rig.analysis.slowdowns.operators import operators_of
from inductor_rig.results.kernel_times import KernelTime


def kernel(name, milliseconds, calls=1, size="64", code="a"):
    is_generated = name.startswith(("triton_", "cpp_"))
    return KernelTime(name, size * is_generated, code * is_generated, calls, milliseconds)


def changes(base, head):
    found = matched(base, head)
    assert sum(e.change for e in found) == sum(e.milliseconds for e in head) - sum(
        e.milliseconds for e in base
    )
    return {each.main.name: (each.change, each.difference) for each in found}


def test_numbers_and_the_kind_of_reduction_do_not_count_but_sizes_do():
    base = [kernel("triton_per_fused_sum_0", 1), kernel("triton_per_fused_sum_1", 2, size="128", code="b")]
    head = [
        kernel("triton_per_fused_sum+view_0", 2, size="128", code="b"),
        kernel("triton_red_fused_sum_1", 6, code="c"),
    ]
    assert changes(base, head) == {
        "triton_per_fused_sum_view_0": (0, "same code"),
        "triton_red_fused_sum_1": (5, "other code"),
    }


def test_of_eight_blocks_the_one_with_other_code_is_named():
    base = [kernel("cpp_fused_gelu_0", 16, calls=8)]
    head = [kernel("cpp_fused_gelu_0", 14, calls=7), kernel("cpp_fused_gelu_5", 9, code="slow")]
    assert changes(base, head) == {"cpp_fused_gelu_5": (7, "other code")}


def test_a_kernel_that_was_split_is_set_against_both_parts():
    base = [kernel("triton_poi_fused_add+gelu_0", 3), kernel("triton_poi_fused_cat_1", 1, code="b")]
    head = [
        kernel("triton_poi_fused_add_0", 2, code="c"),
        kernel("triton_poi_fused_gelu_1", 4, code="d"),
        kernel("triton_poi_fused_sort_2", 5, code="e"),
    ]
    assert changes(base, head) == {
        "triton_poi_fused_gelu_1": (3, "other operators"),
        "triton_poi_fused_cat_1": (-1, "only in base"),
        "triton_poi_fused_sort_2": (5, "only in head"),
    }


def test_a_library_that_moves_calls_to_another_kernel_gives_one_change():
    base = [kernel("nvjet_tst_128x8", 4, calls=4), kernel("nvjet_tst_64x8", 1), kernel("nvjet_tst_8x8", 1)]
    head = [
        kernel("nvjet_tst_128x8", 2, calls=2),
        kernel("nvjet_tst_64x8", 1),
        kernel("sm90_xmma_gemm", 9, 3),
    ]
    assert changes(base, head) == {
        "nvjet_tst_64x8": (0, "same library call"),
        "sm90_xmma_gemm": (6, "other library call"),
    }


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16", "convolution"),
        ("pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64>>", "attention"),
        ("Cijk_Alik_Bljk_BBS_BH", "mm"),
        ("aten::addmm", "addmm"),
        ("triton_poi_fused_view_3", "view"),
        ("cudnn::convertTensor_kernel<float>", "cudnn::convertTensor_kernel<float>"),
    ],
)
def test_what_a_name_says(name, operator):
    assert operators_of(kernel(name, 1)) == (operator,)


def test_a_kernel_that_takes_less_time_is_not_named_for_a_slowdown():
    base = [kernel("cpp_fused_gelu_0", 16, calls=8)]
    slow = [kernel(f"cpp_fused_gelu_{n}", 7 + n, calls=2, code=f"slow{n}") for n in (1, 2, 3)]
    assert changes(base, [kernel("cpp_fused_gelu_0", 4, calls=2), *slow]) == {
        "cpp_fused_gelu_3": (15, "other code")
    }
