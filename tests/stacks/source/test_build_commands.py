"""The commands that build one wheel, such as `build_triton`."""

import shutil
import subprocess
from pathlib import Path

import pytest

from inductor_rig.locations import home
from inductor_rig.stacks.spec.files import load_stacks
from inductor_rig.workflows.build import build_wheels
from support.packages import (
    Repository,
    make_torch,
    make_wheel,
    patch,
    project,
)
from support.source_builds import INIT, triton_project

CMAKE_SETUP = """
import os, subprocess, sys, sysconfig
from pathlib import Path
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class CMakeBuild(build_ext):
    def build_extension(self, extension):
        output = Path(self.get_ext_fullpath(extension.name)).resolve().parent
        source = Path(__file__).resolve().parent / ROOT
        options = [f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}", "-DHEADERS=" + sysconfig.get_path("include")]
        subprocess.check_call(["cmake", "-G", "Ninja", "-S", source, "-B", self.build_temp, *options])
        subprocess.check_call(["cmake", "--build", self.build_temp, "-j", os.environ["MAX_JOBS"]])

setup(name="triton", version="3.4.0", packages=["triton"], package_dir={"": PACKAGES},
      ext_modules=[Extension("triton.libtriton", [])], cmdclass={"build_ext": CMakeBuild})
"""
CMAKE_FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(triton CXX)
        add_library(triton MODULE main.cc)
        target_include_directories(triton PRIVATE ${HEADERS} third_party/backend)
    """,
    "offset.h": "#define OFFSET 1\n",
    "main.cc": """
        #include <Python.h>
        #include "backend.h"
        #include "offset.h"
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "libtriton"};
        PyMODINIT_FUNC PyInit_libtriton() {
            PyObject *module = PyModule_Create(&definition);
            PyModule_AddIntConstant(module, "answer", BASE + OFFSET);
            return module;
        }
    """,
    f"python/{INIT}": "import setuptools  # undeclared, as in Triton 3.0\nfrom .libtriton import answer",
}
LAYOUTS = {
    "root": {"setup.py": f"ROOT, PACKAGES = '.', 'python'\n{CMAKE_SETUP}"},
    "python": {"python/setup.py": f"ROOT, PACKAGES = '..', '.'\n{CMAKE_SETUP}"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nox_builds_a_cmake_extension_with_a_submodule_and_a_patch(nox, tmp_path, layout):
    backend, repo = Repository(tmp_path / "backend"), Repository(tmp_path / "triton")
    backend.commit({"backend.h": "#define BASE 40\n"})
    repo.git("submodule", "add", "../backend", "third_party/backend")
    commit = repo.commit(CMAKE_FILES | LAYOUTS[layout])
    repo.commit({"main.cc": "a later commit that does not compile"})
    Path("fix.patch").write_text(patch("offset.h", "#define OFFSET 1", "#define OFFSET 2"))
    arguments = [
        "-s",
        "build_triton",
        "--",
        "--repo",
        "triton",
        "--set",
        "triton.patches=fix.patch",
        "--commit",
    ]

    first = nox(*arguments, commit[:8])
    assert first.returncode == 0, first.stderr
    shutil.unpack_archive(first.stdout.splitlines()[-1], "unpacked", "zip")
    command = [*home().glob("envs/*/venv/bin/python"), "-c", "import triton; print(triton.answer)"]
    assert subprocess.check_output(command, cwd="unpacked", text=True) == "42\n"

    again = nox(*arguments, commit)
    assert again.stdout == first.stdout
    assert "Building" not in again.stderr


def test_nox_refuses_a_placeholder_commit(nox, triton):
    done = nox("-s", "build_triton", "--", "--repo", triton.path, "--commit", "abc")
    assert (done.returncode, done.stdout) == (2, "")
    assert "has no commit, tag or branch 'abc'" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_wheel_that_does_not_import_is_named_and_kept_but_not_handed_out(rig, triton):
    triton.commit(triton_project("import undeclared"))
    done = rig("build-triton", "--stack", "cpu", "--repo", triton)
    assert (done.returncode, done.stdout) == (6, "")
    assert "No module named 'undeclared'" in done.stderr
    assert done.stderr.endswith(f"is kept: {next(home().glob('wheels/*/*.whl'))}\n")


@pytest.mark.parametrize(
    ("imports", "settings"),
    [("setuptools", []), ("torch", []), ("torch", ["torch.commit=main"]), ("helper", ["packages=helper"])],
)
def test_a_triton_with_undeclared_imports_is_a_good_wheel(triton, links, builds, imports, settings):
    triton.commit(triton_project(f"import {imports}"))
    make_torch(links, "2.13.0+cpu")
    for name in ("setuptools", "helper"):
        make_wheel(links, name, "70")
    (wheel,) = build_wheels(load_stacks("cpu", [f"triton.repo={triton}", *settings]), "triton", print)
    assert wheel.is_file()
    assert builds() == ["triton"]


def test_ipex_is_built_alone_against_the_stacks_torch(rig, builds, links, tmp_path):
    make_torch(links, "2.13.0+cpu")
    ipex, module = Repository(tmp_path / "ipex"), "intel_extension_for_pytorch"
    ipex.commit(project(module, "2.13.0", {f"{module}/__init__.py": "import torch"}, on_build="import torch"))
    done = rig("build-ipex", "--stack", "cpu", "--repo", ipex)
    assert Path(done.stdout.strip()).name == f"{module}-2.13.0-py3-none-any.whl", done.stderr
    assert "--commit REF" in rig("build-torch", "--stack", "cpu").stderr
