"""What a kernel computes, as far as its name tells."""

import re

from inductor_rig.results.kernel_times import KernelTime

_FUSED = re.compile(r"(?:triton|cpp)_\w*?fused_(.+)_\d+")
_NUMBERED = re.compile(r"((?:triton|cpp)_\w+)_\d+")
_OPERATOR = re.compile(r"\w+::(\w+)")
# They compute nothing, and only some versions of torch put them in a kernel's name.
_VIEWS = frozenset(
    {
        *("view", "_unsafe_view", "reshape", "t", "transpose", "permute", "expand", "squeeze", "unsqueeze"),
        *("slice", "select", "split", "split_with_sizes", "unbind", "alias", "detach"),
    }
)
# What the names of cuBLAS's, cuDNN's, CUTLASS's, rocBLAS's, MIOpen's and oneDNN's kernels say. The first fit
# counts, since a convolution is often an "implicit gemm".
_LIBRARY_OPERATORS = {
    "attention": re.compile(r"flash|fmha|sdpa|attention|attn_", re.IGNORECASE),
    "convolution": re.compile(r"conv(?!er)|fprop|[dw]grad|winograd|igemm_", re.IGNORECASE),
    "mm": re.compile(r"gem[mv]|nvjet|^Cijk_|splitKreduce", re.IGNORECASE),
}
_PRODUCTS = frozenset({"addmm", "bmm", "baddbmm", "matmul", "linear", "_linear_pointwise", "_mkl_linear"})


def operators_of(kernel: KernelTime) -> tuple[str, ...]:
    name = kernel.stored_name
    if fused := _FUSED.fullmatch(name):
        names = fused[1].split("+")
        return tuple(operator for operator in names if operator not in _VIEWS) or tuple(names)
    if plain := _OPERATOR.fullmatch(name) or _NUMBERED.fullmatch(name):
        return (plain[1],)
    return (next((kind for kind, words in _LIBRARY_OPERATORS.items() if words.search(name)), name),)


def is_generated(kernel: KernelTime) -> bool:
    return kernel.stored_name.startswith(("triton_", "cpp_"))


def loosely(operators: tuple[str, ...]) -> frozenset[str]:
    """The operators, with one word for all matrix products, since Inductor turns one kind into another."""
    return frozenset("mm" if operator in _PRODUCTS else operator for operator in operators)
