"""What is known about building torch, Triton, IPEX and torch's companions from source."""

import platform
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from inductor_rig.devices.vendors import DEVICES, VENDORS
from inductor_rig.devices.vendors.base import TritonBuild
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import IPEX, TORCH, TRITON

GIB = 1024**3
Read = Callable[[str], str | None]
"""The text of a file in a component's tree, or None."""

_COMPILER_VARIABLES = (
    r"CC|CXX|(C|CXX|CPP|LD|CUDA|HIP)FLAGS|CUDAARCHS|NVCC_(\w+_FLAGS|CCBIN)|HIPCC_\w+_FLAGS_APPEND"
    r"|CMAKE_(ARGS|BUILD_TYPE|TOOLCHAIN_FILE)"
)
# torch hands every USE_, CMAKE_ and BUILD_ variable to CMake. CI services set many of the last for
# themselves, and conda and oneAPI set CMAKE_PREFIX_PATH.
_TORCH_VARIABLES = (
    r"USE_\w+|CMAKE_(?!PREFIX_PATH$)\w+|BUILD_(\w*TEST|BINARY|BUNDLE_\w+|CAFFE2\w*|CUSTOM_PROTOBUF|EXECUTORCH"
    r"|FUNCTORCH|LAZY_\w+|LIBTORCH_\w+|LITE_\w+|NVFUSER|ONEDNN_\w+|PYTHON\w*|SEPARATE_OPS|SHARED_LIBS"
    r"|SPLIT_\w+|WITH_\w+)|(WITH_)?BLAS|(MKL|ATEN)_THREADING|MKLDNN_CPU_RUNTIME|INTEL_(MKL|OMP)_DIR"
    r"|_GLIBCXX_USE_CXX11_ABI|UBSAN_FLAGS|DEBUG_CUDA|ONNX_(ML|NAMESPACE)|SELECTED_OP_LIST"
    r"|TORCH_((CUDA|XPU)_ARCH_LIST|NVCC_FLAGS)|PYTORCH_(ROCM_ARCH|BUILD_\w+|EXTRA_INSTALL_REQUIREMENTS)"
    r"|CUDA_(HOME|PATH|HOST_COMPILER|NVCC_EXECUTABLE|SEPARABLE_COMPILATION)|CUDA(HOST)?CXX|FORCE_CUDA"
    r"|STATIC_DISPATCH_BACKEND|ROCM_PATH|(CUDNN|NCCL)_(ROOT|INCLUDE_DIR|LIB_DIR|LIBRARY)"
)
# Triton's build gains variables every month, so all count but those that are known to act at run time.
_TRITON_VARIABLES = (
    r"LLVM_(INCLUDE_DIRS|LIBRARY_DIR)|(LLVM|MLIR|LLD)_DIR|\w+_SYSPATH|(ROCTRACER|CUPTI)_\w+_PATH"
    r"|INTEL_XPU_BACKEND_IS_LTS"
    r"|TRITON_(?!(CACHE|REMOTE_CACHE|KERNEL|DUMP|OVERRIDE|PRINT|DEFAULT|REPRODUCER|XPU)_"
    r"|(INTERPRET|DEBUG|ALWAYS_COMPILE|F32_DEFAULT|ENABLE_LLVM_DEBUG|DISABLE_LINE_INFO|LIBCUDA_PATH)$)\w+"
)
_SPEED_VARIABLES = re.compile(
    r"MAX_JOBS|CMAKE_(BUILD_PARALLEL_LEVEL|\w+_COMPILER_LAUNCHER)|USE_CCACHE|S?CCACHE_\w+|VERBOSE"
    r"|TRITON_(PARALLEL_LINK_JOBS|BUILD_WITH_CCACHE|HOME|CACHE_DEPENDENCY_DOWNLOADS)|(?i:(https?|no)_proxy)"
)
_MKL = ("mkl-static==2024.2.0", "mkl-include==2024.2.0")
"""The BLAS in torch's wheels for x86-64. Without it the build takes another, and only warns."""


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
    """By device, the variables that the build gets."""
    compiled_paths: str = ""
    """A pattern for the start of the paths that go into compiled code, whatever their language."""
    run_time_sources: str = ""
    """A pattern for the C and C++ files that are shipped as they are, and compiled only when a job runs."""
    moved_paths: tuple[tuple[str, str], ...] = ()
    """Patterns for the paths that have another place in the wheel, each with that place."""

    def default_repo(self, device: str) -> str:
        return self.forks.get(device, TritonBuild()).repo or self.repo

    def pin_files_for(self, device: str) -> tuple[str, ...]:
        return self.forks.get(device, TritonBuild()).pin_files or self.pin_files

    def is_shaped_by(self, name: str) -> bool:
        pattern = f"{_COMPILER_VARIABLES}|{self.shaping_variables}"
        return bool(re.fullmatch(pattern, name)) and not sets_speed(name)


def sets_speed(variable: str) -> bool:
    """Whether it changes how long a build takes, and never its wheel."""
    return bool(_SPEED_VARIABLES.fullmatch(variable))


def is_on(variables: Mapping[str, str], name: str, default: str = "") -> bool:
    """Whether a switch is on, as the builds of torch and Triton read it."""
    return variables.get(name, default).upper() in ("1", "ON", "YES", "TRUE", "Y")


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
        # torchgen and tools/autograd are Python and YAML, from which the build generates C++.
        compiled_paths=r"(aten|c10|caffe2|cmake|third_party|torch/csrc|torchgen|tools/autograd)/",
        run_time_sources=r"torch/_inductor/.*|torch/csrc/inductor/cpp_prefix\.h",
        moved_paths=((r"torch/csrc/", "torch/include/torch/csrc/"),),
    ),
    TRITON: Recipe(
        repo="https://github.com/triton-lang/triton.git",
        pin_files=(".ci/docker/ci_commit_pins/triton.txt", ".github/ci_commit_pins/triton.txt"),
        forks={device: vendor.triton for device, vendor in VENDORS.items()},
        requirement_files=("python/requirements.txt",),
        shaping_variables=_TRITON_VARIABLES,
        compiled_paths=r"(lib|include|cmake|third_party/\w+/(lib|include))/",
        run_time_sources=r"third_party/\w+/backend/\w+\.c",
        moved_paths=(
            (r"third_party/(\w+)/backend/", r"triton/backends/\1/"),
            (r"third_party/\w+/(language|tools)/", r"triton/\1/extra/"),
            (r"third_party/proton/proton/", "triton/profiler/"),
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
    """The folder that holds the project. Triton's moved from python/ to the root twice in one month."""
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


def mkl_for(name: str, read: Read, build_env: Mapping[str, str], build_requires: Sequence[str]) -> list[str]:
    """The packages to add to torch's build tools, unless the stack has made its own choice of BLAS."""
    wanted = name == TORCH and platform.machine() == "x86_64" and read("cmake/Modules/FindMKL.cmake")
    chosen = build_env.get("BLAS", "MKL") != "MKL" or any(
        name_of(tool).startswith("mkl") for tool in build_requires
    )
    return list(_MKL) if wanted and not chosen and is_on(build_env, "USE_MKL", "1") else []


def is_cpu_only_ipex(read: Read) -> bool:
    """Whether the tree has no code for GPUs, as on IPEX's default branch and its `+cpu` tags."""
    return read("csrc/cpu/CMakeLists.txt") is not None and read("csrc/gpu/CMakeLists.txt") is None


def unused_submodules(name: str, build_env: Mapping[str, str]) -> list[str]:
    """The submodules not to clone. In 2023 Triton had one for each outside backend, behind a switch."""
    if name != TRITON:
        return []
    backends = ("intel_xpu_backend", "amd_hip_backend", "triton_shared")
    return [
        f"third_party/{backend}"
        for backend in backends
        if not is_on(build_env, f"TRITON_CODEGEN_{backend.upper()}")
    ]


def preparation(name: str, device: str) -> tuple[str, ...]:
    """A script, with its arguments, that must run in the tree before the build."""
    return VENDORS[device].torch.preparation if name == TORCH and device in VENDORS else ()
