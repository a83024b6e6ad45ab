"""What a source wheel's key holds, and when the cached wheel is used again."""

import os
import platform
import shutil
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.source.build_variables import variables_for
from inductor_rig.stacks.source.recipes import recipe_for
from inductor_rig.stacks.source.toolchain import toolchain_of
from inductor_rig.stacks.source.wheels import wheels_of
from support.packages import (
    Repository,
    locked,
    make_torch,
    patch,
    project,
    torch_files,
)
from support.source_builds import built, triton_from


def test_only_what_a_change_affects_is_rebuilt(triton, builds, tmp_path):
    torch, ipex = Repository(tmp_path / "torch"), Repository(tmp_path / "ipex")
    files = torch_files("2.8.0+cpu") | {"torch/mark.py": "by = 'nobody'\n"}
    torch.commit(project("torch", "2.8.0+cpu", files) | {"version.txt": "2.8.0a0"})
    module = "intel_extension_for_pytorch"
    against_torch = f"import torch.mark; Path('{module}/__init__.py').write_text(f'by = {{torch.mark.by!r}}')"
    ipex.commit(
        project(module, "2.8.0", {f"{module}/__init__.py": ""}, on_build=against_torch)
        | {"version.txt": "VERSION_MAJOR 2\nVERSION_MINOR 8\n"}
        | {"torch_patches/0001.patch": patch("torch/mark.py", "by = 'nobody'", "by = 'ipex'")}
    )
    text = triton_from(triton) + (
        f'[components.torch]\nrepo = "{torch}"\npatches = ["ipex:torch_patches/*.patch"]\n'
        f'[components.ipex]\nrepo = "{ipex}"\n'
    )
    assert built(locked(text), module, "by") == "ipex"
    assert sorted(builds()) == [module, "torch", "triton"]
    for repo, rebuilt in ((triton, ["triton"]), (ipex, [module]), (torch, [module, "torch"])):
        repo.commit()
        built(locked(text))
        assert sorted(builds()) == rebuilt
    torch.commit({"version.txt": "2.9.0a0"})
    with pytest.raises(InputError, match=r"IPEX 2\.8 does not work with torch 2\.9"):
        locked(text)


def test_the_key_of_a_wheel_holds_what_shapes_it_and_nothing_else(triton, tmp_path, monkeypatch):
    def key(*overrides):
        return locked(triton_from(triton), *overrides).wheel_key("triton")

    Path("fix.patch").write_text("one")
    keys = [key(), key("triton.patches=fix.patch"), key("triton.build_env.A=1"), key("python=3.9")]
    Path("fix.patch").write_text("two")
    keys.append(key("triton.patches=fix.patch"))
    shutil.copytree(triton.path, "fork")
    for name in ("MAX_JOBS", "DEBUG", "TRITON_CACHE_DIR", "BUILD_NUMBER"):
        monkeypatch.setenv(name, "1")
    assert key("env.A=1", "device=xpu", "triton.repo=fork") == keys[0]
    monkeypatch.setenv("LLVM_SYSPATH", "/llvm")
    assert len({*keys, key()}) == 6


def test_every_variable_of_tritons_build_is_in_the_key_but_those_for_speed(triton, monkeypatch):
    def stack(*overrides, **inherited):
        with monkeypatch.context() as shell:
            for name, value in inherited.items():
                shell.setenv(name, value)
            return locked(triton_from(triton), *overrides)

    shaping = [
        "TRITON_PTXAS_PATH",
        "TRITON_CUPTI_INCLUDE_PATH",
        "TRITON_EXT_ENABLED",
        "TRITON_STABLE_ABI",
        "PYBIND11_SYSPATH",
        "TRITON_LLVM_SYSTEM_SUFFIX",
        "TRITON_XPUPTI_INCLUDE_PATH",
        "ROCTRACER_INCLUDE_PATH",
        "TRITON_OF_NEXT_YEAR",
        "MLIR_DIR",
    ]
    others = ["TRITON_INTERPRET", "TRITON_HOME", "TRITON_PARALLEL_LINK_JOBS", "TRITON_API_TOKEN"]
    seen = stack(**dict.fromkeys([*shaping, *others], "some-value")).components["triton"]
    assert seen.build_env.keys() == set(shaping)

    plain, faster = stack(), stack("triton.build_env.MAX_JOBS=7", "triton.build_env.CCACHE_DIR=/cache")
    assert (faster.wheel_key("triton"), faster.digest) == (plain.wheel_key("triton"), plain.digest)
    assert variables_for(LockedStack.from_document(faster.document()), "triton", Path())["MAX_JOBS"] == "7"

    one, other = (stack("triton.build_env.LLVM_SYSPATH=${MINE}/llvm", MINE=each) for each in ("/a", "/b"))
    assert one.wheel_key("triton") != other.wheel_key("triton")


def test_an_llvm_that_is_rebuilt_in_place_changes_the_key(triton, tmp_path, monkeypatch):
    (header := tmp_path / "llvm/include/llvm/Support/VCSRevision.h").parent.mkdir(parents=True)
    monkeypatch.setenv("LLVM_SYSPATH", str(tmp_path / "llvm"))
    keys = []
    for revision in ("aaa", "bbb", "aaa"):
        header.write_text(f'#define LLVM_REVISION "{revision}"')
        keys.append(locked(triton_from(triton)).wheel_key("triton"))
    assert keys[0] == keys[2] != keys[1]


def test_torchs_key_holds_cmakes_variables_and_the_release_of_nvcc(tmp_path):
    shaping = ["CMAKE_CXX_FLAGS", "CMAKE_CUDA_ARCHITECTURES", "NVCC_APPEND_FLAGS", "BUILD_NVFUSER"]
    others = ["CMAKE_PREFIX_PATH", "CMAKE_BUILD_PARALLEL_LEVEL", "CMAKE_C_COMPILER_LAUNCHER", "BUILD_NUMBER"]
    assert list(filter(recipe_for("torch").is_shaped_by, [*shaping, *others])) == shaping

    (nvcc := tmp_path / "cuda/bin/nvcc").parent.mkdir(parents=True)
    variables, toolchains = {"PATH": os.environ["PATH"], "CUDA_HOME": str(tmp_path / "cuda")}, set()
    for release in ("12.8", "13.0"):
        nvcc.write_text(f"#!/bin/sh\necho 'nvcc: NVIDIA (R) Cuda compiler driver'; echo release {release}")
        nvcc.chmod(0o755)
        toolchains |= {toolchain_of("torch", device, variables) for device in ("cuda", "cpu")}
    assert len(toolchains) == 3


def test_with_clang_the_key_holds_clangs_version(triton, tmp_path, monkeypatch):
    (clang := tmp_path / "clang++").write_text("#!/bin/sh\necho clang version 19")
    clang.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("TRITON_BUILD_WITH_CLANG_LLD", "true")
    assert locked(triton_from(triton)).components["triton"].compiler == "clang version 19"


def test_a_stack_reuses_the_wheel_that_was_built_alone(rig, triton, builds, links):
    assert rig("build-triton", "--stack", "cuda", "--repo", triton, "--commit", "main").returncode == 0
    make_torch(links, "2.13.0+cpu")
    built(locked(triton_from(triton), "torch.version=2.13.0"))
    assert builds() == ["triton"]


def test_a_cached_wheel_serves_a_newer_glibc_and_is_built_again_for_an_older_or_if_damaged(
    triton, builds, monkeypatch
):
    def built_with(glibc):
        monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
        with wheels_of(locked(triton_from(triton)), print) as wheels:
            return wheels["triton"], builds()

    assert [built_with(glibc)[1] for glibc in ("2.31", "2.39", "2.9")] == [["triton"], [], ["triton"]]
    wheel, _ = built_with("2.39")
    wheel.write_bytes(b"damaged")
    assert built_with("2.39")[1] == ["triton"]
