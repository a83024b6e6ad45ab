import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.devices.vendors import VENDORS
from inductor_rig.errors import InputError, RigError
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source.prerequisites import check_host
from support.packages import Repository, locked, patch, project, torch_files


def check(name, device="cpu", pyproject="", **variables):
    tree = {"CMakeLists.txt": "find_package(MLIR REQUIRED)", "pyproject.toml": pyproject}
    check_host(
        name,
        device,
        tree.get,
        Path(sys.executable),
        {"PATH": os.environ["PATH"], "MAX_JOBS": "2"} | variables,
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"MAX_JOBS": "many"}, "MAX_JOBS is 'many'"),
        ({"TRITON_OFFLINE_BUILD": "1"}, "LLVM_SYSPATH is not"),
        ({"JSON_SYSPATH": "/absent"}, "JSON_SYSPATH is /absent, which is not a folder"),
        ({"LLVM_SYSPATH": "."}, "has no lib/cmake/mlir"),
        (
            {"TRITON_BUILD_WITH_CLANG_LLD": "1", "CXX": sys.executable, "PATH": "/absent"},
            "clang is not on PATH",
        ),
        ({"pyproject": "project.requires-python = '>=4'"}, "needs Python >=4"),
    ],
)
def test_what_a_build_of_triton_would_fail_on_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        check("triton", **settings)


def test_an_offline_build_with_its_llvm_is_let_through(tmp_path):
    (tmp_path / "lib/cmake/mlir").mkdir(parents=True)
    check("triton", TRITON_OFFLINE_BUILD="1", LLVM_SYSPATH=str(tmp_path))
    with pytest.raises(InputError, match="LLVM_SYSPATH"):
        check("triton", TRITON_OFFLINE_BUILD="1", LLVM_SYSPATH=str(tmp_path / "lib"))


def test_torch_for_cuda_needs_nvcc(tmp_path, monkeypatch):
    nvidia = VENDORS["cuda"]
    monkeypatch.setitem(VENDORS, "cuda", replace(nvidia, torch=replace(nvidia.torch, toolkit_folder="")))
    settings = {"USE_CUDA": "1", "CXX": sys.executable, "PATH": "/absent", "CUDA_HOME": str(tmp_path)}
    with pytest.raises(InputError, match="no nvcc"):
        check("torch", "cuda", **settings)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").touch(0o755)
    check("torch", "cuda", **settings)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("triton.patches=stale.patch", "does not apply"),
        ("triton.build_requires=absent", "what its build needs could not be installed"),
        ("triton.build_env.LLVM_SYSPATH=/absent", "not a folder"),
    ],
)
def test_a_fault_in_a_later_component_is_found_before_the_first_is_built(builds, tmp_path, setting, message):
    torch, triton = Repository(tmp_path / "torch"), Repository(tmp_path / "triton")
    torch.commit(project("torch", "2.13.0+cpu", torch_files("2.13.0+cpu")))
    triton.commit(project("triton", "3.0.0", {"triton/__init__.py": ""}) | {"CMakeLists.txt": ""})
    Path("stale.patch").write_text(patch("triton/__init__.py", "not there", "new"))
    stack = locked(f'[components.torch]\nrepo = "{torch}"\n[components.triton]\nrepo = "{triton}"', setting)
    with pytest.raises(RigError, match=message), provide(stack, print):
        pass
    assert builds() == []
