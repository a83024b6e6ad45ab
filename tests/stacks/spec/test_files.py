from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.stacks.spec.files import Component, load_stacks, stack_files
from support.packages import stack_file

TORCH = '[components.torch]\nversion = "2.13.0"\n'
MATRIX = """
    python = ["3.11", "3.12"]
    [components.torch]
    version = ["2.13.0"]
    [components.triton]
    commit = ["0123456789abcdef0123456789abcdef01234567", "release/3.4.x"]
"""


def test_every_shipped_stack_loads():
    stacks = {name: load_stacks(name) for name in stack_files()}
    assert {device: stacks[device][0].device for device in ("cpu", "cuda", "rocm", "xpu")} == {
        device: device for device in ("cpu", "cuda", "rocm", "xpu")
    }
    assert stacks["cpu"][0].components["torch"].version == "2.13.0"
    assert "INDUCTOR_AMP_DT" in stacks["xpu-2023"][0].env


def test_a_local_stack_hides_the_shipped_one():
    stack_file('[components.torch]\nversion = "2.8.0"', "cpu")
    assert load_stacks("cpu")[0].components["torch"].version == "2.8.0"


def test_a_matrix_has_one_id_for_each_combination():
    stack_file(MATRIX)
    stacks = load_stacks("mine")
    assert [each.name for each in stacks] == [
        "mine-py3.11-triton-0123456789",
        "mine-py3.11-triton-release_3.4.x",
        "mine-py3.12-triton-0123456789",
        "mine-py3.12-triton-release_3.4.x",
    ]
    assert load_stacks(stacks[3].name) == (stacks[3],)
    assert (stacks[3].python, stacks[3].components["triton"].commit) == ("3.12", "release/3.4.x")


def test_values_that_spell_the_same_id_get_different_ones():
    stack_file('[components.triton]\nbranch = ["a/b", "a_b"]')
    assert len({each.name for each in load_stacks("mine")}) == 2


def test_paths_are_taken_from_the_file_and_those_of_set_from_the_current_folder(tmp_path):
    stack_file('[components.triton]\nrepo = "../triton"\npatches = ["fix.patch", "triton:own/*.patch"]')
    (stack,) = load_stacks("mine", ["torch.wheel=torch.whl"])
    assert stack.components["triton"].repo == str(tmp_path / "triton")
    assert stack.components["triton"].patches == (str(tmp_path / "envs/fix.patch"), "triton:own/*.patch")
    assert stack.components["torch"].wheel == str(tmp_path / "torch.whl")


@pytest.mark.parametrize(
    ("before", "overrides", "after"),
    [
        ('version = "3.4.0"', ["triton.commit=1234567"], Component(commit="1234567")),
        ('repo = "/r"\nbranch = "main"', ["triton.commit=v1"], Component(repo="/r", commit="v1")),
        ('path = "/r"', ["components.triton.commit=v1"], Component(repo="/r", commit="v1")),
        ('commit = ["a", "b"]', ["triton.version=>=3,<4"], Component(version=">=3,<4")),
        ('commit = "a"\npatches = ["/p"]', ["triton.version=3.4.0"], Component(version="3.4.0")),
        ('commit = "a"', ["triton.build_env.A=b=c"], Component(commit="a", build_env={"A": "b=c"})),
        ('commit = "a"', ["triton.install=false"], Component(commit="a", install=False)),
        ('commit = "a"', ['triton.post_install=["x", "y"]'], Component(commit="a", post_install=("x", "y"))),
    ],
)
def test_set_replaces_a_field_and_the_origin_that_it_displaces(before, overrides, after):
    stack_file(f"[components.triton]\n{before}")
    assert [each.components["triton"] for each in load_stacks("mine", overrides)] == [after]


def test_set_makes_a_matrix():
    stacks = load_stacks("cpu", ["triton.version=3.6.0,3.7.1", "env.A=1"])
    assert [(each.name, each.env) for each in stacks] == [
        ("cpu-triton3.6.0", {"A": "1"}),
        ("cpu-triton3.7.1", {"A": "1"}),
    ]


def test_variables_may_be_numbers_and_switches():
    stack_file('env = { A = 8 }\n[components.torch]\ncommit = "v2"\nbuild_env = { USE_CUDA = false }')
    (stack,) = load_stacks("mine")
    assert (stack.env, stack.components["torch"].build_env) == ({"A": "8"}, {"USE_CUDA": "0"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "describes no stack"),
        (f"format = 3\n{TORCH}", "format 3"),
        (f'devcie = "cpu"\n{TORCH}', "Did you mean device"),
        (f'device = "cdua"\n{TORCH}', "Did you mean cuda"),
        (f'device = ["cpu", "cuda"]\n{TORCH}', "device cannot be"),
        (f"python = 3.10\n{TORCH}", "in quotes"),
        (f'python = "2.7"\n{TORCH}', "3.8 or later"),
        (f'packages = "numpy"\n{TORCH}', "a list"),
        (f'packages = ["--index-url x"]\n{TORCH}', "not a package"),
        (f'env = {{ HF_TOKEN = "x" }}\n{TORCH}', "pass_env"),
        (f'env = {{ A = "\\u0000" }}\n{TORCH}', "NUL"),
        (f'{TORCH}packages = ["numpy"]', "above the first table"),
        (f'{TORCH}commit = "abc"', "version and a repository"),
        (f'{TORCH}subdirectory = "python"', "no effect"),
        (f'{TORCH}flavour = "gpu"', "cu130"),
        ('components = { torch = "2.13.0" }', "must be a table"),
        ("[components.torch]", "nowhere"),
        ('[components.torch]\nverison = "2"', "Did you mean version"),
        ('[components.torch]\nversion = "main"', "goes in `commit`"),
        ('[components.torch]\nversion = "=="', "not a version"),
        ("[components.torch]\nversion = []", "empty or repeats"),
        ('[components.torch]\nversion = ["2", "2"]', "empty or repeats"),
        (f"[components.torch]\nversion = {[str(n) for n in range(300)]}", "300 stacks"),
        ('[components.triton]\ncommit = "--upload-pack=x"', "not a git ref"),
        ('[components.triton]\ncommit = "pinned"', "no torch that pins"),
        ('[components.triton]\ncommit = "a"\npatches = ["ipex:*.patch"]', "source tree"),
        ('[components.triton]\ncommit = "a"\nsubdirectory = "../b"', "outside its tree"),
        ('[components.helion]\ncommit = "a"', "has no repo"),
        ('[components."../x"]\nversion = "1"', "cannot name a component"),
        ('[components.oneapi]\nversion = "latest"', "2025.1"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message):
    stack_file(text)
    with pytest.raises(InputError, match=r"mine\.toml") as caught:
        load_stacks("mine")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("triton.commit", "triton.commit=REF"),
        ("triton.commit=", "triton.commit=REF"),
        ("tritn.commit=a", "Did you mean triton"),
        ("triton.comit=a", "Did you mean commit"),
        ("torch=2.8.0", "torch.version=V"),
        ("pyton=3.11", "Did you mean python"),
        ("env=a", "env.NAME=VALUE"),
        ("packages=[numpy", "not a list"),
    ],
)
def test_a_mistake_in_set_is_named(override, message):
    with pytest.raises(InputError) as caught:
        load_stacks("cpu", [override])
    assert message in str(caught.value)


def test_an_unknown_stack_gets_a_suggestion_despite_a_broken_file():
    stack_file("[[[", "broken")
    with pytest.raises(InputError, match="Did you mean cuda"):
        load_stacks("cdua")


def test_a_file_saved_on_windows_is_read():
    Path("windows.toml").write_bytes(TORCH.replace("\n", "\r\n").encode("utf-16"))
    assert load_stacks("windows.toml")[0].components == {"torch": Component(version="2.13.0")}
