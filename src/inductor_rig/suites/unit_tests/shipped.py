"""The suites of unit tests that are known by name."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.devices.discovery import torch_device
from inductor_rig.locations import WORKER
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import checkouts
from inductor_rig.worker.unit_tests.protocol import DEVICE_VARIABLE

_INTELS_FILES = (
    *(
        "kernel_benchmark",
        "codegen_triton",
        "triton_extension_backend",
        "triton_heuristics",
        "triton_wrapper",
    ),
    *("triton_kernels", "gpu_cpp_wrapper", "aot_inductor", "select_algorithm", "max_autotune"),
    *("compile_subprocess", "analysis", "cooperative_reductions"),
)
"""Those that the CI of Intel's Triton backend runs."""


@dataclass(frozen=True, kw_only=True)
class ShippedSuite:
    tree: Callable[[Environment], Path]
    """pytest's root folder for a stack. It is fetched on first use."""
    paths: tuple[str, ...]
    requirements: str
    configuration: str = ""
    arguments: tuple[str, ...] = ()
    """For pytest. `{device}` stands for torch's name of the device."""
    takes_harness_dir: bool = True

    def arguments_on(self, device: str) -> list[str]:
        return [word.format(device=torch_device(device)) for word in self.arguments]


def variables_on(device: str) -> dict[str, str]:
    """What tells PyTorch's tests which device to use, as in its own CI."""
    on_rocm = {"PYTORCH_TEST_WITH_ROCM": "1"} if device == "rocm" else {}
    return {DEVICE_VARIABLE: torch_device(device), **on_rocm}


def _torch_tests(environment: Environment) -> Path:
    return checkouts.torch_tree(environment, "test")


SHIPPED: Mapping[str, ShippedSuite] = {
    "inductor_tests": ShippedSuite(
        tree=_torch_tests, paths=("test/inductor",), requirements="inductor_tests"
    ),
    "intel_inductor_tests": ShippedSuite(
        tree=_torch_tests,
        paths=tuple(f"test/inductor/test_{name}.py" for name in _INTELS_FILES),
        requirements="inductor_tests",
    ),
    "triton_tests": ShippedSuite(
        tree=lambda environment: checkouts.triton_tree(environment, "python/test"),
        paths=("python/test/unit",),
        requirements="triton_tests",
        arguments=("--device={device}",),
    ),
    "opinfo": ShippedSuite(
        tree=lambda environment: WORKER.parent / "unit_tests",
        paths=("test_opinfo.py",),
        requirements="opinfo",
        # Whatever lies around the installed tool must not configure these tests.
        configuration=os.devnull,
        arguments=("--noconftest", "-p", "no:warnings"),
        takes_harness_dir=False,
    ),
}
