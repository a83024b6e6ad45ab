from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.stacks.spec.files import Component, load_stacks, stack_files
from support.packages import locked, make_wheel, stack_file

BASE = """
    packages = ["numpy"]
    [env]
    A = "1"
    B = "2"
    [components.triton]
    repo = "https://example.org/triton.git"
    branch = "main"
    build_env = { MAX_JOBS = 4 }
"""


def loaded(text, name="mine", *overrides):
    stack_file(text, name)
    [stack] = load_stacks(name, overrides)
    return replace(stack, name="")


@pytest.mark.parametrize("name", stack_files())
def test_a_file_that_only_extends_the_shipped_one_that_it_hides_changes_nothing(name):
    shipped = load_stacks(name)
    stack_file(f'extends = "{name}"', name)
    assert load_stacks(name) == shipped


def test_tables_merge_and_a_list_replaces_unless_it_names_the_inherited_items():
    stack_file(BASE, "base")
    heir = loaded("""
        extends = "base"
        packages = ["einops"]
        env = { B = "3" }
        components.triton.build_env.DEBUG = true
    """)
    assert (heir.packages, heir.env) == (("einops",), {"A": "1", "B": "3"})
    assert heir.components["triton"].build_env == {"MAX_JOBS": "4", "DEBUG": "1"}
    assert loaded('extends = "mine"\npackages = ["...", "scipy"]', "last").packages == ("einops", "scipy")


@pytest.mark.parametrize("change", ["version=3.7.1", "commit=abc123", "path=/tree", "wheel=/t.whl"])
def test_another_origin_replaces_the_parents_as_with_set(change):
    key, value = change.split("=")
    with_set = loaded(BASE, "base", f"triton.{change}")
    heir = loaded(f'extends = "base"\ncomponents.triton.{key} = "{value}"')
    assert (heir, heir.components["triton"].branch) == (with_set, "")


def test_a_file_that_says_the_same_through_extends_has_the_same_digest(monkeypatch):
    for name in ("gadget", "widget"):
        make_wheel("links", name, "1")
    monkeypatch.setenv("UV_FIND_LINKS", str(Path("links").resolve()))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    stack_file('env.A = "1"\ncomponents.widget.commit = "abc"', "base")
    whole = locked(
        'env = { B = "2", A = "1" }\ncomponents.gadget.version = "1"\ncomponents.widget.version = "1"'
    )
    heir = 'extends = "base"\nenv.B = "2"\ncomponents.widget.version = "1"\ncomponents.gadget.version = "1"'
    assert locked(heir).digest == whole.digest != locked(heir.replace('"2"', '"3"')).digest


def test_paths_stay_relative_to_the_file_that_wrote_them_and_a_name_is_first_looked_for_beside_it():
    Path("shared").mkdir()
    Path("shared/cpu.toml").write_text('[components.triton]\npath = "tree"\npatches = ["a.patch"]')
    Path("shared/middle.toml").write_text('extends = "cpu"')

    heir = loaded('extends = "../shared/middle.toml"\ncomponents.triton.patches = ["...", "b.patch"]')

    here = Path.cwd()
    patches = (f"{here}/shared/a.patch", f"{here}/envs/b.patch")
    assert heir.components == {"triton": Component(path=f"{here}/shared/tree", patches=patches)}


def test_another_version_keeps_the_parents_patch_and_an_inherited_wheel_stays_beside_the_parent():
    Path("shared").mkdir()
    Path("shared/base.toml").write_text(
        'components.torch = { version = "2.12.0", patches = ["a.patch"] }\ncomponents.triton.wheel = "t.whl"'
    )

    heir = loaded('extends = "../shared/base.toml"\ncomponents.torch.version = "2.13.0"')

    shared = Path("shared").resolve()
    assert heir.components == {
        "torch": Component(version="2.13.0", patches=(f"{shared}/a.patch",)),
        "triton": Component(wheel=f"{shared}/t.whl"),
    }


def test_a_matrix_is_inherited_and_its_members_are_found_by_id():
    stack_file('components.torch.version = ["2.12.0", "2.13.0"]', "base")
    stack_file('extends = "base"\ndevice = "cuda"')
    [member] = load_stacks("mine-torch2.12.0")
    assert (member.device, member.components["torch"].version) == ("cuda", "2.12.0")


@pytest.mark.parametrize(
    ("text", "parent", "message"),
    [
        ('extends = "cpo"', BASE, "Did you mean cpu"),
        ('extends = "mine"', BASE, "Unknown stack to extend 'mine'"),
        ('extends = "gone.toml"', BASE, "envs/gone.toml, which is not a file"),
        ('extends = "~nobody-has-this-name/a.toml"', BASE, "which is not a file"),
        ('extends = "./mine.toml"', BASE, "cycle"),
        ('extends = "base"', 'extends = "mine"', r"cycle: \S+mine.toml extends \S+base.toml extends \S+mine"),
        ('extends = ["cpu", "base"]', BASE, "one name or path"),
        ('[components.torch]\nextends = "cpu"', BASE, "above the first table"),
        ('[env]\nextends = "cpu"', BASE, "above the first table"),
        ('extend = "cpu"', BASE, "Did you mean extends"),
        ('extends = "base"', 'devise = "cpu"', r"mine.toml extending \S+base.toml: Unknown stack key"),
        ('extends = "base"', 'format = 2\nenv.MY_TOKEN = "hunter2hunter2"', "base.toml: .* a secret"),
        ('extends = "cpu"\npackages = ["...", "scipy"]', BASE, "inherits no list"),
    ],
    ids=lambda value: value.strip()[:30],
)
def test_a_mistake_names_the_file_and_the_remedy(text, parent, message):
    stack_file(parent, "base")
    with pytest.raises(InputError, match=message) as raised:
        loaded(text)
    assert ".toml" in raised.value.cause


def test_a_format_in_quotes_reads_like_the_clean_file():
    assert loaded('format = "2"\nextends = "cpu"') == loaded('format = 2\nextends = "cpu"')
    with pytest.raises(InputError, match="secret"):
        loaded('format = "2"\nenv.MY_TOKEN = "hunter2hunter2"')
