"""The toolkits here are stand-ins that have only the layout and the habits of Intel's scripts."""

import os
from pathlib import Path

import pytest

from inductor_rig.errors import InputError, StackError
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.provision import provide
from support.packages import Repository, locked, make_torch, make_triton, make_wheel, project, torch_files


def script(path, *exports):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ['[ $# -eq 0 ] && [ -z "$SETVARS_COMPLETED" ] || return 3', "echo a banner"]
    path.write_text("\n".join([*lines, *(f"export {each}" for each in exports)]))


@pytest.fixture
def root(links, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    root = tmp_path / "intel/oneapi"
    for version in ("2023.1.0", "2023.2.0"):
        script(root / f"compiler/{version}/env/vars.sh", f"PATH={root}/compiler/{version}/bin:$PATH")
        script(root / f"mkl/{version}/env/vars.sh", f"MKLROOT={root}/mkl/{version}")
        (root / f"mkl/{version}/lib/intel64").mkdir(parents=True)
    script(root / "tbb/latest/env/vars.sh", "TBBROOT=tbb")
    script(root / "2025.1/oneapi-vars.sh", f"ONEAPI_ROOT={root}/2025.1", "SETVARS_COMPLETED=1")
    # The shell has another version active.
    monkeypatch.setenv("SETVARS_COMPLETED", "1")
    monkeypatch.setenv("ONEAPI_ROOT", str(root))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{root}/compiler/2026.0/lib:/usr/local/lib")
    monkeypatch.setenv("OCL_ICD_FILENAMES", f"{root}/compiler/2026.0/lib/libintelocl.so")
    return root


def asking(version, more=""):
    return f'[components.oneapi]\nversion = "{version}"\n{more}\n'


def variables(stack):
    found = oneapi.activate(stack.oneapi, Path("/venv"), os.environ)
    assert "2026.0" not in str(found)
    return found


@pytest.mark.parametrize("version", ["2023.2.0", "2023.2"])
def test_a_2023_toolkit_is_activated_component_by_component(root, version):
    with provide(locked(asking(version)), print) as environment:
        found = environment.variables
    mkl = root / "mkl/2023.2.0"
    assert found["PATH"].split(":")[:2] == [str(environment.python.parent), f"{root}/compiler/2023.2.0/bin"]
    assert found["LD_LIBRARY_PATH"] == f"{mkl}/lib:{mkl}/lib/intel64:/usr/local/lib"
    assert (found["MKL_DPCPP_ROOT"], found["TBBROOT"]) == (str(mkl), "tbb")
    assert environment.record.versions["oneapi"] == version


def test_a_later_toolkit_is_activated_as_a_whole(root):
    assert variables(locked(asking("2025.1.1")))["ONEAPI_ROOT"] == f"{root}/2025.1"


def test_the_pip_runtime_leaves_no_trace_of_a_toolkit(root, links):
    make_wheel(links, "intel-sycl-rt", "2025.1.1")
    make_wheel(links, "intel-sycl-rt", "2025.2.0")
    stack = locked(asking("2025.1", 'runtime = "pip"'))
    assert stack.packages == {"intel-sycl-rt": "2025.1.1"}
    found = variables(stack)
    assert found["LD_LIBRARY_PATH"] == "/venv/lib:/usr/local/lib"
    assert not found.keys() & {"ONEAPI_ROOT", "SETVARS_COMPLETED"}
    with pytest.raises(StackError, match=r"oneapi in the stack mine: .* no libsycl"):
        provide(stack, print).__enter__()


def test_the_toolkit_and_the_pip_runtime_are_never_both_used(root, links):
    make_torch(links, "2.8.0+xpu", requires=["intel-sycl-rt==2025.1.1"])
    make_wheel(links, "intel-sycl-rt", "2025.1.1")
    text = 'device = "xpu"\n[components.torch]\nversion = "2.8.0"\n'
    with_wheel, with_toolkit = (locked(text + asking("2025.1", more)) for more in ("", 'runtime = "toolkit"'))
    assert (with_wheel.oneapi.toolkit, "intel-sycl-rt" in with_wheel.packages) == (False, True)
    assert (with_toolkit.oneapi.toolkit, "intel-sycl-rt" in with_toolkit.packages) == (True, False)
    assert "ONEAPI_ROOT" not in variables(locked(text))


def test_torch_is_compiled_in_the_toolkit_and_again_for_another(root, builds, tmp_path):
    torch = Repository(tmp_path / "torch")
    check = "assert os.environ['USE_XPU'] == '1' and '2023.' in os.environ['MKLROOT']"
    torch.commit(project("torch", "2.0.1+xpu", torch_files("2.0.1+xpu"), on_build=check))
    make_triton(tmp_path / "links", "2.1.0")
    text = f'device = "xpu"\npackages = ["triton"]\n[components.torch]\nrepo = "{torch}"\n'
    for version in ("2023.1.0", "2023.2.0"):
        with provide(locked(text + asking(version)), print):
            assert builds() == ["torch"]
    with pytest.raises(InputError, match=r"Installed there: 2023\.1\.0, 2023\.2\.0, 2025\.1"):
        locked(text + asking("2024.0"))
    with pytest.raises(InputError, match="no compiler"):
        locked(text + asking("2025.1", 'runtime = "pip"'))


@pytest.fixture
def ipex_for_xpu(links, tmp_path):
    """A stack file, and IPEX's repository, whose default branch has code only for CPUs."""
    make_torch(links, "2.8.0+xpu")
    ipex = Repository(tmp_path / "ipex")
    ipex.commit({"setup.py": "", "csrc/cpu/CMakeLists.txt": ""})
    ipex.git("switch", "--create", "xpu-main")
    ipex.commit({"csrc/gpu/CMakeLists.txt": ""})
    ipex.git("switch", "main")
    return (
        f'device = "xpu"\n[components.torch]\nversion = "2.8.0"\n[components.ipex]\nrepo = "{ipex}"\n',
        ipex,
    )


def test_a_build_for_xpu_takes_the_active_toolkit_or_else_the_newest(root, ipex_for_xpu, monkeypatch):
    text, _ = ipex_for_xpu
    monkeypatch.delenv("CMPLR_ROOT", raising=False)
    assert variables(locked(text))["ONEAPI_ROOT"] == f"{root}/2025.1"
    (root / "compiler/latest").symlink_to("2023.1.0")
    monkeypatch.setenv("CMPLR_ROOT", f"{root}/compiler/latest")
    assert variables(locked(text))["MKLROOT"] == f"{root}/mkl/2023.1.0"
    monkeypatch.delenv("CMPLR_ROOT")
    monkeypatch.setattr(oneapi, "toolkit_roots", lambda: [root / "empty"])
    with pytest.raises(InputError, match="needs oneAPI's compiler"):
        locked(text)


def test_ipex_for_xpu_comes_from_its_xpu_branch(root, ipex_for_xpu):
    text, ipex = ipex_for_xpu
    assert locked(text).components["ipex"].commit == ipex.git("rev-parse", "xpu-main")
    with pytest.raises(InputError, match="has code only for CPUs"):
        locked(text, "ipex.commit=main")


def test_a_script_that_fails_fails_the_stack(root):
    (root / "mkl/2023.2.0/env/vars.sh").write_text("echo broken install; return 1")
    with pytest.raises(StackError, match="broken install"):
        variables(locked(asking("2023.2.0")))
