"""Patches on components that come as wheels. Real uv and git, tiny packages."""

from pathlib import Path

import pytest

from inductor_rig.errors import InputError, StackError
from inductor_rig.stacks.description import modifications_of
from inductor_rig.stacks.lock.varying import with_patches
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.spec.files import load_stacks
from support.packages import Repository, evaluate, locked, make_wheel, patch, stack_file, torch_files

CORE = "widget/core.py"
DATA = {"widget/table.json": "[]\n", "widget/testing/__init__.py": "B = 1\n"}
PATCHED = '[components.widget]\nversion = "1"\npatches = ["../fix.patch"]'


@pytest.fixture(autouse=True)
def wheel(links):
    files = {
        "widget/__init__.py": "from widget.core import *\n",
        CORE: "VALUE = 1\n",
        "widget/old.py": "A = 1\n",
        **DATA,
    }
    return make_wheel(links, "widget", "1", files)


def value_in(stack, module="widget"):
    with provide(stack, print) as environment:
        return evaluate(environment, module, "VALUE")


def write_fix(value=2, path=CORE, more=""):
    Path("fix.patch").write_text(patch(path, "VALUE = 1", f"VALUE = {value}") + more)


@pytest.mark.parametrize("is_a_file", [False, True])
def test_the_stack_follows_the_patchs_content_and_others_are_untouched(wheel, is_a_file):
    origin = f'[components.widget]\nwheel = "{wheel}"' if is_a_file else '[components.widget]\nversion = "1"'
    plain = locked(origin)
    assert value_in(plain) == "1"
    for value in (2, 3):
        write_fix(value)
        assert value_in(locked(f'{origin}\npatches = ["../fix.patch"]')) == str(value)
    assert value_in(plain) == "1"
    assert value_in(locked(origin, "env.OTHER=1")) == "1"


def test_a_real_diff_adds_renames_and_deletes_and_the_rest_is_named():
    repo = Repository("repo")
    repo.commit(
        {CORE: "VALUE = 1\n", "widget/old.py": "A = 1\n", "test/test_it.py": "1\n", "setup.py": "1\n"} | DATA
    )
    repo.git("mv", "widget/table.json", "widget/moved.json")
    repo.git("mv", "widget/testing/__init__.py", "test/common.py")
    repo.git("mv", "widget/old.py", "widget/new name.py")
    changes = {CORE: "from widget.more.deep import VALUE\n", "widget/more/deep.py": "VALUE = 'é'\n"}
    repo.commit(changes | {"test/test_it.py": "2\n", "test/kernel.cpp": "2\n", "setup.py": "2\n"})
    Path("fix.patch").write_text(repo.git("format-patch", "-1", "--stdout"))
    said = []

    with provide(locked(PATCHED), said.append) as environment:
        assert evaluate(environment, "widget", "VALUE") == "é"
        package = Path(evaluate(environment, "widget", "__file__")).parent
        described = modifications_of(environment.record)

    names = {file.name for file in package.iterdir()} - {"__pycache__"}
    assert names == {"__init__.py", "core.py", "more", "moved.json", "new name.py"}
    left_out = "setup.py, test/common.py, test/kernel.cpp, test/test_it.py"
    assert "fix.patch" in described["widget patches"]
    assert described["widget patches leave out"] == left_out
    assert any(left_out in line for line in said)
    # A second use finds the environment intact, though its files are not the wheel's.
    said.clear()
    with provide(locked(PATCHED), said.append):
        assert [line for line in said if left_out not in line and "Build" in line] == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: f"diff --git {CORE} {CORE}\n{text}".replace(" a/", " ").replace(" b/", " ").encode(),
    ],
    ids=["CRLF", "PowerShell", "BOM", "no last newline", "no prefixes"],
)
def test_a_patch_applies_however_it_was_saved(save):
    Path("fix.patch").write_bytes(save(patch(CORE, "VALUE = 1", "VALUE = 2")))
    assert value_in(locked(PATCHED)) == "2"


@pytest.mark.parametrize(
    ("component", "path"),
    [
        ("widget", "widget/kernel.cu"),
        ("widget", "CMakeLists.txt"),
        ("torch", "torch/csrc/inductor/aoti_runtime/model.h"),
        ("torch", "torch/headeronly/macros/cmake_macros.h.in"),
        ("torch", "aten/src/ATen/native/native_functions.yaml"),
        ("torch", "tools/autograd/derivatives.yaml"),
        ("triton", "third_party/nvidia/lib/TritonNVIDIAGPUToLLVM/DotOpToLLVM.cpp"),
    ],
)
def test_a_change_to_compiled_code_is_refused_before_anything_is_installed(links, component, path):
    make_wheel(links, component, "1")
    write_fix(more=patch(path, "a", "b"))
    with pytest.raises(InputError, match="changes compiled code") as refusal:
        locked(PATCHED.replace("widget", component))
    assert path in refusal.value.cause
    assert f"--set {component}.commit=REF" in refusal.value.remedy


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (patch("test/test_it.py", "a", "b"), "change no file of its wheel"),
        (patch("core.py", "VALUE = 1", "VALUE = 2"), "change no file of its wheel"),
        (patch("widget/../../outside.py", "a", "b"), "change no file of its wheel"),
        (patch(CORE, "VALUE = 7", "VALUE = 2"), "does not apply"),
        (patch(CORE, "VALUE = 1", "VALUE = 2") + patch("widget/newer.py", "a", "b"), "does not apply"),
        (patch(CORE, "VALUE = 1", "VALUE = 2") + patch("widget/mm.py.jinja", "a", "b"), "does not apply"),
        (patch(CORE, "VALUE = 1", "VALUE = 2") + "+VALUE = 3\n", "more lines than it says"),
        (f"--- a/{CORE}\n+++ b/{CORE}\n@@ -1,0 +2 @@\n+VALUE = 2\n", "no context"),
        ("Not a patch at all\n", "not a patch"),
        ("", "not a patch"),
    ],
)
def test_a_patch_that_would_not_take_full_effect_gives_no_stack(text, message):
    Path("fix.patch").write_text(text)
    with pytest.raises((InputError, StackError), match=message):
        value_in(locked(PATCHED))


def test_the_cpp_that_inductor_compiles_at_run_time_is_patched(links):
    prefix, interface = "csrc/inductor/cpp_prefix.h", "_inductor/codegen/aoti_runtime/interface.cpp"
    files = {f"torch/include/torch/{prefix}": "#if 1\nold\n#endif\n", f"torch/{interface}": "old\n"}
    make_wheel(links, "torch", "1+cpu", files | torch_files("1+cpu"))
    Path("fix.patch").write_text(
        "".join(patch(f"torch/{path}", "old", "new") for path in (prefix, interface))
    )

    with provide(locked(PATCHED.replace("widget", "torch")), print) as environment:
        site = Path(evaluate(environment, "torch", "__file__")).parents[1]

    assert [(site / path).read_text() for path in files] == ["#if 1\nnew\n#endif\n", "new\n"]


def test_tritons_repository_is_mapped_onto_its_wheel_even_where_another_package_brings_it(links):
    files = {
        "triton/__init__.py": "from triton import jit\nfrom triton.backends.nvidia import compiler\n"
        "VALUE = jit.VALUE, compiler.VALUE\n",
        "triton/jit.py": "VALUE = 1\n",
        "triton/backends/nvidia/compiler.py": "VALUE = 1\n",
    }
    make_wheel(links, "pytorch-triton", "3.5.0", files)
    make_wheel(links, "gadget", "1", requires=["pytorch-triton"])
    backend = patch("third_party/nvidia/backend/compiler.py", "VALUE = 1", "VALUE = 3")
    write_fix(path="python/triton/jit.py", more=backend)

    stack = with_patches(
        locked('[components.gadget]\nversion = "1"'), "triton", [Path("fix.patch").resolve()]
    )

    assert value_in(stack, "triton") == "(2, 3)"


def test_patches_go_on_to_another_wheel_and_those_of_a_source_build_do_not():
    stack_file(PATCHED, "wheel")
    stack_file(PATCHED.replace('version = "1"', 'repo = "https://example.invalid/widget"'), "source")
    for parent, count in (("wheel", 1), ("source", 0)):
        child = stack_file(f'extends = "{parent}"\n[components.widget]\nversion = "2"')
        stacks = [*load_stacks(parent, ["widget.version=2"]), *load_stacks(str(child))]
        assert [len(stack.components["widget"].patches) for stack in stacks] == [count, count]
