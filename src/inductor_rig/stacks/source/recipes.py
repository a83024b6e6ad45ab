"""What is known about building torch, Triton, IPEX and torch's companions from source."""

import os
import re
import shutil
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from inductor_rig.devices.vendors import DEVICES, VENDORS
from inductor_rig.devices.vendors.base import TritonBuild
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import IPEX, TORCH, TRITON

GIB = 1024**3
Read = Callable[[str], str | None]
"""The text of a file in a component's tree, or None."""

_COMPILER_VARIABLES = r"CC|CXX|(C|CXX|CPP|LD)FLAGS|CMAKE_(ARGS|BUILD_TYPE|TOOLCHAIN_FILE)"
_TORCH_VARIABLES = (
    r"(USE|BUILD)_(?!ID$|NUMBER$|URL$|TAG$|DISPLAY_|BUILDID$)(CUDA|CUDNN|ROCM|XPU|XCCL|NCCL|MKL|MKLDNN|ONEMKL"
    r"|DISTRIBUTED|KINETO|FBGEMM|AOT_DEVLIST|FLASH_ATTENTION|MEM_EFF_ATTENTION|TEST|WITH_\w+)"
    r"|TORCH_(CUDA|XPU)_ARCH_LIST|PYTORCH_ROCM_ARCH|PYTORCH_BUILD_(VERSION|NUMBER)|_GLIBCXX_USE_CXX11_ABI|CUDA_HOME"
)
STRAY_VARIABLES = ("DEBUG", "REL_WITH_DEB_INFO", "BUILD_VERSION")
"""Set in a shell for some other program, they would change a build. Only `build_env` can set them."""


@dataclass(frozen=True)
class Recipe:
    repo: str = ""
    pin_files: tuple[str, ...] = ()
    """Where a torch checkout names the commit that it is tested with, the newest layout first."""
    forks: Mapping[str, TritonBuild] = field(default_factory=dict)
    """By device, where a vendor may have a repository and pins of its own."""
    requirement_files: tuple[str, ...] = ()
    """The first that exists lists what the build needs."""
    needs_torch: bool = False
    uses_oneapi: bool = False
    memory_per_job: int = 2 * GIB
    shaping_variables: str = ""
    """A pattern for the inherited variables that change the wheel, and so are part of its key."""
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By device."""

    def default_repo(self, device: str) -> str:
        return self.forks.get(device, TritonBuild()).repo or self.repo

    def pin_files_for(self, device: str) -> tuple[str, ...]:
        return self.forks.get(device, TritonBuild()).pin_files or self.pin_files

    def is_shaped_by(self, name: str) -> bool:
        return bool(re.fullmatch(f"{_COMPILER_VARIABLES}|{self.shaping_variables}", name))


def _torch_for(device: str) -> dict[str, str]:
    switches = {vendor.torch.switch: str(int(name == device)) for name, vendor in VENDORS.items()}
    return switches | {"BUILD_TEST": "0"}


def _companion(project: str) -> Recipe:
    return Recipe(
        repo=f"https://github.com/pytorch/{project}.git",
        pin_files=(f".github/ci_commit_pins/{project}.txt",),
        needs_torch=True,
        uses_oneapi=True,
        shaping_variables=_TORCH_VARIABLES,
    )


PLAIN = Recipe()
RECIPES = {
    TORCH: Recipe(
        repo="https://github.com/pytorch/pytorch.git",
        requirement_files=("requirements-build.txt", "requirements.txt"),
        uses_oneapi=True,
        memory_per_job=3 * GIB,
        shaping_variables=_TORCH_VARIABLES,
        variables={device: _torch_for(device) for device in DEVICES},
    ),
    TRITON: Recipe(
        repo="https://github.com/triton-lang/triton.git",
        pin_files=(".ci/docker/ci_commit_pins/triton.txt", ".github/ci_commit_pins/triton.txt"),
        forks={device: vendor.triton for device, vendor in VENDORS.items()},
        requirement_files=("python/requirements.txt",),
        shaping_variables=(
            r"LLVM_(SYSPATH|INCLUDE_DIRS|LIBRARY_DIR)|JSON_SYSPATH|TRITON_(BUILD_(?!WITH_CCACHE)\w+|CODEGEN_\w+"
            r"|WHEEL_\w+|PLUGIN_DIRS|OFFLINE_BUILD|INTEL_LLVM_DIR|APPEND_CMAKE_ARGS|REL_BUILD_WITH_ASSERTS"
            r"|USE_ASSERT_ENABLED_LLVM)"
        ),
    ),
    IPEX: Recipe(
        repo="https://github.com/intel/intel-extension-for-pytorch.git",
        requirement_files=("requirements.txt",),
        needs_torch=True,
        uses_oneapi=True,
        memory_per_job=4 * GIB,
        shaping_variables=_TORCH_VARIABLES,
    ),
    "torchvision": _companion("vision"),
    "torchaudio": _companion("audio"),
}


def recipe_for(name: str) -> Recipe:
    return RECIPES.get(name, PLAIN)


def is_project(read: Read, folder: str) -> bool:
    """Whether there is anything to build. A pyproject.toml may hold only the settings of linters."""
    prefix = f"{folder}/" if folder else ""
    declared = re.search(r"(?m)^\[(project|build-system)\]", read(f"{prefix}pyproject.toml") or "")
    return bool(declared) or read(f"{prefix}setup.py") is not None


def build_folder(name: str, read: Read) -> str:
    """Triton's setup.py moved from python/ to the root, twice in one month, so no date tells the layout."""
    return "python" if name == TRITON and read("setup.py") is None and is_project(read, "python") else ""


def needs_torch(name: str, read: Read, folder: str) -> bool:
    if name in RECIPES:
        return RECIPES[name].needs_torch
    prefix = f"{folder}/" if folder else ""
    imports = re.search(r"(?m)^\s*(import|from) torch\b", read(f"{prefix}setup.py") or "")
    try:
        tools = build_system_requires(read(f"{prefix}pyproject.toml") or "")
    except tomllib.TOMLDecodeError:
        # It is for the build to fail on, so that a search skips this commit.
        tools = []
    return bool(imports) or TORCH in map(name_of, tools)


def build_system_requires(pyproject: str) -> list[str]:
    return list(tomllib.loads(pyproject).get("build-system", {}).get("requires", ["setuptools", "wheel"]))


def shaping_variables(name: str, device: str, read: Read) -> dict[str, str]:
    """The recipe's variables for this tree, and on top of them the inherited ones that change the wheel."""
    recipe = recipe_for(name)
    variables = dict(recipe.variables.get(device, {}))
    if name == TRITON and device == "xpu" and "intel_xpu_backend" in (read(".gitmodules") or ""):
        variables["TRITON_CODEGEN_INTEL_XPU_BACKEND"] = "1"
    return variables | {key: value for key, value in os.environ.items() if recipe.is_shaped_by(key)}


def speed_variables(name: str, cores: int, memory: int) -> dict[str, str]:
    """Defaults that change how long a build takes, and not its wheel."""
    # Left alone, Triton starts two compilers for each CPU of the host, whatever the container's limits.
    jobs = max(1, min(cores, memory // recipe_for(name).memory_per_job))
    variables = {"MAX_JOBS": str(jobs)}
    if name == TRITON:
        variables["TRITON_PARALLEL_LINK_JOBS"] = str(max(1, min(jobs, memory // (8 * GIB))))
        # Both old and new versions take this spelling.
        variables["TRITON_BUILD_WITH_CCACHE"] = "true" if shutil.which("ccache") else "false"
    return variables


def preparation(name: str, device: str) -> tuple[str, ...]:
    """A script, with its arguments, that must run in the tree before the build."""
    return VENDORS[device].torch.preparation if name == TORCH and device in VENDORS else ()
