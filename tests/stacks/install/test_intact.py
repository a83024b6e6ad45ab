"""An environment is as it was built, or it is built again. All on real uv, with tiny wheels."""

import json
import os
import py_compile
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import cache_from_source
from pathlib import Path

import pytest
from uv import find_uv_bin

from inductor_rig.locations import home
from inductor_rig.stacks.catalogue import list_home
from inductor_rig.stacks.install.bytecode import site_packages
from inductor_rig.stacks.provision import in_use, provide
from support.packages import Repository, evaluate, locked, make_wheel

STACK = 'packages = ["widget"]'


@pytest.fixture(autouse=True)
def widget(links):
    files = {"widget/__init__.py": "__version__ = 'good'", "widget/libwidget.so": "code"}
    return make_wheel(links, "widget", "1", files)


def site_of(environment):
    return site_packages(environment.python.parents[1])


def built(stack):
    with provide(stack, print) as environment:
        return site_of(environment)


def used(stack):
    """What the package then says, and what the user was told."""
    said = []
    with provide(stack, said.append) as environment:
        return evaluate(environment, "widget"), " ".join(said)


def edit_unseen(source):
    """In place, with the same size and the same time of modification."""
    before = source.stat()
    with source.open("r+") as file:
        file.write("__version__ = 'evil'")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))


def plant_bytecode(source):
    """Other code under the header that Python checks."""
    cached = Path(cache_from_source(source))
    Path("evil.py").write_text("__version__ = 'evil'")
    body = Path(py_compile.compile("evil.py")).read_bytes()[16:]
    cached.write_bytes(cached.read_bytes()[:16] + body)


DAMAGE = {
    "widget/__init__.py has changed": lambda site: edit_unseen(site / "widget/__init__.py"),
    "widget/libwidget.so is missing": lambda site: (site / "widget/libwidget.so").unlink(),
    "hook.pth was added": lambda site: (site / "hook.pth").write_text("import sys"),
    "sitecustomize.pyc was added": lambda site: (site / "sitecustomize.pyc").touch(),
    "triton was added": lambda site: (site / "triton").mkdir(),
    "pyvenv.cfg has changed": lambda site: (site.parents[2] / "pyvenv.cfg").write_text(""),
    "no list of its files": lambda site: (site.parents[3] / "files.json").unlink(),
}


def test_each_kind_of_damage_is_named_and_the_stack_is_built_again():
    stack = locked(STACK)
    site = built(stack)
    for words, damage in DAMAGE.items():
        damage(site)
        version, said = used(stack)
        assert (version, words in said, "Building the stack" in said) == ("good", True, True), said
    assert used(stack) == ("good", "")


def test_a_home_that_was_copied_is_not_damaged(tmp_path, monkeypatch):
    stack = locked(STACK)
    built(stack)
    monkeypatch.setenv(
        "INDUCTOR_RIG_HOME", str(shutil.copytree(home(), tmp_path / "restored", symlinks=True))
    )
    assert used(stack) == ("good", "")


def test_bytecode_is_neither_damage_nor_a_way_round():
    stack = locked(STACK)
    with provide(stack, print) as environment:
        source = site_of(environment) / "widget/__init__.py"
        subprocess.run(
            [environment.python, "-O", "-c", "import widget"], env=environment.variables, check=True
        )
        plant_bytecode(source)
        assert evaluate(environment, "widget") == "evil"

    assert used(locked(STACK, "env.OTHER=1"))[0] == "good"
    assert used(stack) == ("good", "")
    shutil.rmtree(source.with_name("__pycache__"))
    with provide(stack, print):
        assert [path.name for path in source.parent.glob("__pycache__/*")] == [
            Path(cache_from_source(source)).name
        ]


def test_a_second_environment_compiles_only_what_is_new_and_shares_no_file(links):
    make_wheel(links, "gadget", "1")
    first, second = built(locked(STACK)), built(locked(STACK, 'packages=["widget", "gadget"]'))
    # Bytecode holds the path at which it was compiled.
    assert bytes(first) in Path(cache_from_source(second / "widget/__init__.py")).read_bytes()
    assert bytes(second) in Path(cache_from_source(second / "gadget/__init__.py")).read_bytes()
    assert {path.stat().st_nlink for path in second.rglob("*") if path.is_file()} == {1}


def test_an_edit_in_uvs_cache_does_not_reach_a_new_environment(tmp_path):
    built(locked(STACK))
    [cached] = tmp_path.glob("uv-cache/archive-*/*/widget/__init__.py")
    edit_unseen(cached)
    cached.with_name("extra.py").touch()
    stack = locked(STACK, "env.OTHER=1")
    assert used(stack)[0] == "good"
    assert not (built(stack) / "widget/extra.py").exists()


def test_a_damaged_environment_that_is_in_use_is_left_alone(task):
    stack = locked(STACK)
    with provide(stack, print) as running:
        (marker := site_of(running) / "added.py").touch()
        with provide(stack, print) as fresh:
            assert (marker.exists(), (site_of(fresh) / "added.py").exists()) == (True, False)
            assert fresh.record == running.record
    assert [len(listing.environments) for listing in list_home().stacks if listing.name == "mine"] == [2]
    task("clean", "--stack", "mine")
    assert list(home().glob("envs/*")) == []


def test_so_is_one_that_a_command_with_another_home_uses_by_its_interpreter(task, monkeypatch, tmp_path):
    stack = locked(STACK)
    with provide(stack, print) as environment:
        source = {"interpreter": str(environment.python)}
        adopted = replace(environment, record=replace(environment.record, source=source, digest="0" * 16))
    with ExitStack() as using:
        with monkeypatch.context() as patch:
            patch.setenv("INDUCTOR_RIG_HOME", str(tmp_path / "other home"))
            using.enter_context(in_use(adopted))
        (marker := site_of(adopted) / "added.pth").touch()
        assert "again in another folder" in used(stack)[1]
        task("clean")
        assert marker.exists()


def test_a_harness_may_leave_results_in_its_tree_and_no_module(tmp_path):
    bench = Repository(tmp_path / "bench")
    bench.commit({"run.py": ""})
    stack = locked(f'{STACK}\n[components.bench]\nrepo = "{bench}"')
    with provide(stack, print) as environment:
        (environment.checkouts["bench"] / "results.csv").touch()
    assert used(stack) == ("good", "")
    (environment.checkouts["bench"] / "torch.py").touch()
    assert "checkouts/bench/torch.py was added" in used(stack)[1]


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_environment_of_release_0_2_0_is_kept_if_its_wheels_vouch_for_it(widget, is_edited):
    stack = replace(locked(STACK), hashes={}, request=None)
    folder = home() / "envs" / stack.digest
    subprocess.run([find_uv_bin(), "venv", "-q", folder / "venv"], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "--link-mode=hardlink", "-p", folder / "venv", widget]
    subprocess.run(install, check=True)
    (folder / "ready.json").write_text(json.dumps({"name": "mine", "versions": {}}))
    source = site_packages(folder / "venv") / "widget/__init__.py"
    if is_edited:
        edit_unseen(source)

    version, said = used(stack)

    assert (version, "Building" in said, source.stat().st_nlink) == ("good", is_edited, 1)
