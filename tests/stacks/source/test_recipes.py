"""What the builds of torch and Triton are given, and what their wheels get around them."""

import json
import platform
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from inductor_rig.errors import InputError, StackError
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source.build_variables import speed_variables, variables_for
from inductor_rig.stacks.source.recipes import GIB, RECIPES
from support.packages import (
    Repository,
    evaluate,
    locked,
    make_torch,
    make_triton,
    make_wheel,
    project,
    torch_files,
)
from support.source_builds import INIT, built, triton_from, triton_project

RECORD_VARIABLES = f"import json; Path({INIT!r}).write_text('seen = ' + repr(json.dumps(dict(os.environ))))"


def test_cmake_is_told_of_ccache_unless_it_is_switched_off(triton, tmp_path, monkeypatch):
    (tmp_path / "ccache").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    stack = locked(triton_from(triton))
    assert variables_for(stack, "triton", Path())["CMAKE_CXX_COMPILER_LAUNCHER"] == "ccache"
    monkeypatch.setenv("TRITON_BUILD_WITH_CCACHE", "false")
    assert "CMAKE_CXX_COMPILER_LAUNCHER" not in variables_for(stack, "triton", Path())


def test_only_the_backend_of_the_device_is_cloned_and_its_failure_is_named(triton, tmp_path):
    paths = [f"third_party/{name}" for name in ("intel_xpu_backend", "amd_hip_backend", "triton_shared")]
    for path in paths:
        (triton.path / path).mkdir(parents=True)
        triton.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    gone = (tmp_path / "gone").as_uri()
    triton.commit({".gitmodules": "".join(f'[submodule "{p}"]\npath = {p}\nurl = {gone}\n' for p in paths)})
    assert built(locked(triton_from(triton))) == "source"
    for device, path in zip(("xpu", "rocm"), paths, strict=False):
        with pytest.raises(StackError, match=f"The submodule {path} of .* could not be fetched"):
            built(locked(triton_from(triton), f"device={device}"))


def test_a_torch_from_source_on_a_gpu_gets_the_triton_that_it_pins(triton, tmp_path, monkeypatch):
    torch, pinned = Repository(tmp_path / "torch"), triton.git("rev-parse", "HEAD")
    torch.commit(project("torch", "2.13.0", torch_files("2.13.0")))
    Path("gitconfig").write_text(f'[url "{triton.path.as_uri()}"]\ninsteadOf = {RECIPES["triton"].repo}')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    text = f'device = "cuda"\n[components.torch]\nrepo = "{torch}"'
    with pytest.raises(InputError, match=r"brings no Triton.*pins none"):
        locked(text)
    torch.commit({".ci/docker/ci_commit_pins/triton.txt": pinned})
    triton.commit()
    assert locked(text).components["triton"].commit == pinned
    assert "triton" not in locked(text, "device=cpu").components
    make_triton(tmp_path / "links", "3.7.1")
    assert "triton" not in locked(text, "packages=triton").components


@pytest.mark.skipif(platform.machine() != "x86_64", reason="MKL is for x86-64")
def test_torch_is_built_with_the_mkl_of_its_wheels(builds, links, tmp_path):
    make_wheel(links, "mkl-include", "2024.2.0")
    make_wheel(links, "mkl-static", "2024.2.0", {"mkl_static-2024.2.0.data/data/lib/libmkl_core.a": ""})
    finds_it = (
        "assert os.environ['BLAS'] == 'MKL'\n"
        "assert Path(os.environ['CMAKE_PREFIX_PATH'].split(':')[0], 'lib/libmkl_core.a').exists()"
    )
    torch, files = Repository(tmp_path / "torch"), torch_files("2.13.0+cpu")
    torch.commit(
        project("torch", "2.13.0+cpu", files, on_build=finds_it) | {"cmake/Modules/FindMKL.cmake": "#"}
    )
    text = f'[components.torch]\nrepo = "{torch}"'
    assert built(locked(text), "torch") == "2.13.0+cpu"
    for choice in ("BLAS=OpenBLAS", "USE_MKL=0"):
        assert locked(text, f"torch.build_env.{choice}").components["torch"].build_requires == ()


def test_a_build_gets_its_variables_and_no_secret(triton, monkeypatch):
    submodule = '[submodule "third_party/intel_xpu_backend"]\n'
    triton.commit(triton_project(on_build=RECORD_VARIABLES) | {".gitmodules": submodule})
    for name in ("DEBUG", "GITHUB_TOKEN", "LLVM_SYSPATH", "CUDA_PATH"):
        monkeypatch.setenv(name, "inherited")
    stack = locked(triton_from(triton, "build_env = { TRITON_BUILD_WITH_CLANG_LLD = true }"), "device=xpu")
    monkeypatch.setenv("LLVM_SYSPATH", "changed after the lock")
    seen = json.loads(built(stack, expression="seen"))
    assert not seen.keys() & {"DEBUG", "GITHUB_TOKEN"}
    assert seen["LLVM_SYSPATH"] == seen["CUDA_PATH"] == "inherited"
    assert seen["TRITON_CODEGEN_INTEL_XPU_BACKEND"] == seen["TRITON_BUILD_WITH_CLANG_LLD"] == "1"
    assert 1 <= int(seen["MAX_JOBS"]) <= psutil.cpu_count()


def test_memory_limits_the_number_of_compilers():
    assert speed_variables("triton", 64, 16 * GIB)["MAX_JOBS"] == "8"
    assert speed_variables("triton", 2, 64 * GIB)["MAX_JOBS"] == "2"
    assert speed_variables("torch", 64, GIB)["MAX_JOBS"] == "1"


def test_a_built_triton_replaces_torchs_and_gets_what_it_requires(triton, links):
    triton.commit(
        triton_project("from helper import __version__", requires=["helper", "absent; extra == 'x'"])
    )
    make_torch(links, "2.13.0+cu130", requires=["pytorch-triton==3.7.1"])
    make_triton(links, "3.7.1", "pytorch-triton")
    make_wheel(links, "helper", "7")
    stack = locked(triton_from(triton), "device=cuda", "torch.version=2.13.0")
    with provide(stack, print) as environment:
        assert evaluate(environment, "triton") == "7"
        assert environment.distributions.keys() == {"helper", "torch", "triton"}
        assert environment.record.commits["triton"] == triton.git("rev-parse", "HEAD")


@pytest.mark.parametrize("origin", ["source", "wheel", "index"])
def test_pinned_is_the_triton_that_this_torch_names(triton, links, tmp_path, monkeypatch, origin):
    pinned, newer = triton.git("rev-parse", "HEAD"), triton.commit()
    torch, pins = Repository(tmp_path / "torch"), ".ci/docker/ci_commit_pins"
    files = {f"{pins}/triton.txt": f"{pinned}\n", f"{pins}/triton-xpu.txt": newer}
    commit = torch.commit(project("torch", "2.13.0+cpu", torch_files("2.13.0+cpu")) | files)
    torch.commit({f"{pins}/triton.txt": newer})
    wheel = make_torch(links, "2.13.0+cpu", commit=commit)
    Path("gitconfig").write_text(f'[url "{torch.path.as_uri()}"]\ninsteadOf = {RECIPES["torch"].repo}')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    keys = {"source": f'repo = "{torch}"\ncommit = "{commit}"', "wheel": f'wheel = "{wheel}"'}
    text = triton_from(
        triton, 'commit = "pinned"\n[components.torch]\n' + keys.get(origin, 'version = "2.13.0"')
    )
    assert locked(text).components["triton"].commit == pinned
    if origin != "index":
        only_for_its_pins = ["torch.install=false"] if origin == "source" else []
        assert locked(text, "device=xpu", *only_for_its_pins).components["triton"].commit == newer


def test_post_install_cannot_displace_triton_or_torch(triton, links):
    def installing(wheel):
        command = [find_uv_bin(), "pip", "install", "--no-index", str(wheel)]
        text = (
            triton_from(triton)
            + f'[components.torch]\nversion = "2.13.0"\npost_install = {json.dumps(command)}'
        )
        return locked(text)

    make_torch(links, "2.13.0+cpu")
    make_wheel(links, "pip", "25")
    with provide(installing(make_triton(".", "3.7.1", "pytorch-triton").absolute()), print) as environment:
        assert evaluate(environment, "triton") == "source"
        assert "pytorch-triton" not in environment.distributions
    with pytest.raises(StackError, match="torch: a post_install replaced it"):
        built(installing(make_torch(".", "2.14.0+cpu").absolute()))


def test_a_published_triton_gets_the_setuptools_that_it_does_not_declare(links):
    make_wheel(links, "setuptools", "70")
    files = {INIT: "from .build import *", "triton/build.py": "import os\nimport setuptools\n"}
    make_wheel(links, "triton", "3.0.0", files)
    assert (
        built(locked('[components.triton]\nversion = "3.0.0"'), expression="setuptools.__version__") == "70"
    )


def test_a_torch_gets_the_setuptools_that_its_compiler_imports(links):
    make_wheel(links, "setuptools", "70")
    files = torch_files("2.10.0+cpu", "0" * 40) | {"torch/utils/cpp_extension.py": "import setuptools\n"}
    make_wheel(links, "torch", "2.10.0+cpu", files)
    assert built(locked('[components.torch]\nversion = "2.10.0"'), "setuptools") == "70"
