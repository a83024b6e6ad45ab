"""A bundle is written on one host, and repeated on another that has none of its files and no index."""

import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

from inductor_rig.locations import home
from inductor_rig.results.journal import read_run
from inductor_rig.stacks.install.repacking import repack
from inductor_rig.stacks.install.uv import uv
from inductor_rig.suites import checkouts
from support.nights import written
from support.packages import (
    Repository,
    make_torch,
    make_wheel,
    offer_stand_in_torch,
    patch,
    project,
    stack_file,
)
from support.runs import statuses_by

HERE = ("--stack", "mine", "--gpus", "none", "--out", "red")
TORCH = '[components]\ntorch.version = "2.13.0"\n'
SECRET = "hf_Zq81LongSecretValue"


@pytest.fixture(autouse=True)
def first(tmp_path, monkeypatch):
    """The first host, whose project is the current folder."""
    offer_stand_in_torch(monkeypatch, tmp_path / "first")
    monkeypatch.delenv("BUILDS")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "first/uv"))
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(tmp_path / "first/home"))
    monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", "none")
    (tmp_path / "first/project").mkdir()
    monkeypatch.chdir(tmp_path / "first/project")
    return tmp_path / "first"


@pytest.fixture
def move(task, first, tmp_path, monkeypatch):
    """Bundles the run `red` once its index is empty, and removes the first host. Gives what was said."""

    def to_second_host():
        (second := tmp_path / "second host").mkdir()
        for wheel in (first / "links").glob("*.whl"):
            wheel.unlink()
        published = task("publish", "--run", "red", "--format", "bundle", "--to", second / "red.zip")
        assert published.code == 0, published.err
        monkeypatch.chdir(second)
        monkeypatch.setenv("INDUCTOR_RIG_HOME", str(tmp_path / "second home"))
        monkeypatch.setenv("UV_CACHE_DIR", str(second / "uv"))
        monkeypatch.setattr(checkouts, "_found", {})
        shutil.rmtree(first)
        return published.out

    return to_second_host


def repro(task, out, *options):
    done = task("repro", "--run", "red.zip", "--gpus", "none", "--out", out, *options)
    assert done.code in (0, 4), done.err
    return statuses_by(out)


def every_byte(bundle):
    with zipfile.ZipFile(bundle) as packed:
        return b"".join(map(packed.read, packed.namelist()))


def test_a_red_run_fails_alike_with_every_kind_of_component_and_patch(task, move, first, monkeypatch):
    make_wheel(first / "links", "indexed", "1", {"indexed/__init__.py": "VALUE = 1\n"})
    given = make_wheel(Path("wheels").resolve(), "given", "1", {"given/__init__.py": "VALUE = 1\n"})
    repo = Repository(first / "built")
    own_patch = {"fixes/one.patch": patch("built/__init__.py", "VALUE = 1", "VALUE = 4")}
    repo.commit(project("built", "1", {"built/__init__.py": "VALUE = 1\n"}) | own_patch)
    written("patches/indexed-1.patch", patch("indexed/__init__.py", "VALUE = 1", "VALUE = 2"))
    written("given.patch", patch("given/__init__.py", "VALUE = 1", "VALUE = 3"))
    stack_file(f"""{TORCH}
        indexed = {{ version = "1", patches = ["{Path("patches").resolve()}/*.patch"] }}
        given = {{ wheel = "{given}", patches = ["{Path("given.patch").resolve()}"] }}
        built = {{ repo = "{repo}", commit = "main", patches = ["built:fixes/*.patch"] }}
        [env]
        CHECK = "{written("tools/check", "#!/bin/sh").resolve()}"
    """)
    Path("tools/check").chmod(0o755)
    written("checks/good.py", "import os\nprint(os.environ['HF_TOKEN'])")
    written("data/wrong.txt", "[2, 3, 4]")
    written("data/notes.txt", f"My token is {SECRET}.")
    written("data/deploy.pem", SECRET)
    written("lib/helper.py", "from pathlib import Path\nWRONG = (Path(__file__).parents[1] / 'data')")
    written(
        "checks/bad.py",
        "import built, given, helper, indexed, os, subprocess\nsubprocess.run(os.environ['CHECK'])\n"
        "values = [indexed.VALUE, given.VALUE, built.VALUE]\n"
        "raise SystemExit(str(values) == (helper.WRONG / 'wrong.txt').read_text())",
    )
    monkeypatch.setenv("HF_TOKEN", SECRET)
    variables = ("--env", f"HF_TOKEN={SECRET}", "--env", f"PYTHONPATH={Path('lib').resolve()}")
    red = task("accuracy", "--harness", "scripts", "--suite", "checks", *variables, *HERE)
    assert (red.code, statuses_by("red")) == (4, {"bad.py": "reproduced", "good.py": "pass"}), red.err
    [before] = read_run(Path("red")).stacks

    said = move()

    assert "notes.txt is left out" in said and SECRET.encode() not in every_byte("red.zip")
    assert repro(task, "again") == {"bad.py": "reproduced"}
    [after] = read_run(Path("again")).stacks
    assert (after.digest, after.packages) == (before.digest, before.packages)
    python = task("env", "--run", "red.zip").out.strip()
    assert subprocess.check_output([python, "-c", "import indexed; print(indexed.VALUE)"]) == b"2\n"
    assert task("env", "--run", "again").out.strip() == python
    fix = written("fix.patch", patch("indexed/__init__.py", "VALUE = 1", "VALUE = 5")).resolve()
    assert repro(task, "fixed", "--set", f'indexed.patches=["{fix}"]') == {"bad.py": "pass"}

    assert task("publish", "--run", "again", "--format", "bundle", "--to", "red.zip").code == 0
    shutil.rmtree(home())
    assert "Unpack it with `env --run BUNDLE`" in task("env", "--run", "again").err
    assert repro(task, "third") == {"bad.py": "reproduced"}


def test_a_wheel_that_a_post_install_may_have_changed_must_still_be_on_its_index(task, first):
    make_wheel(first / "links", "pip", "1")
    wheel = make_wheel(first / "links", "indexed", "1")
    stack_file(TORCH + 'indexed = { version = "1", post_install = ["true"] }')
    task("accuracy", "--harness", "scripts", "--suite", written("bad.py", "raise SystemExit(1)"), *HERE)
    wheel.unlink()
    done = task("publish", "--run", "red", "--format", "bundle", "--to", "red.zip")
    assert (done.code, Path("red.zip").exists(), "clean" in done.err) == (6, False, False), done.err
    assert "a bundle needs them from their index" in done.err


def offer_pytest(links):
    """The pytest that runs this test, as the only thing that the suites of unit tests require."""
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        package = distribution(name)
        repack(next(file.locate().parent for file in package.files if file.name == "METADATA"), links)
    for name in ("unit_tests", "inductor_tests"):
        written(f"requirements/{name}.txt", "pytest")


def test_unit_tests_travel_with_their_fixtures_and_so_do_those_of_torchs_repository(
    task, move, first, monkeypatch
):
    offer_pytest(first / "links")
    torch = Repository(first / "pytorch")
    commit = torch.commit({"test/inductor/test_own.py": "def test_upstream():\n    assert 1 == 2"})
    make_torch(first / "links", "2.13.0+cpu", commit=commit)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(first / "gitconfig"))
    written(first / "gitconfig", f'[url "{torch}"]\ninsteadOf = https://github.com/pytorch/pytorch.git')
    stack_file(TORCH)
    written("pytest.ini", "[pytest]\npythonpath = src")
    written("src/product/__init__.py", "ANSWER = 41")
    written("conftest.py", "import pytest\n@pytest.fixture\ndef factor():\n    return 2")
    written("tests/answers/21.txt", "")
    written(
        "tests/test_mine.py",
        "import pathlib, product\n"
        "ASKED = int(next(pathlib.Path(__file__).parent.glob('*/*.txt')).stem)\n"
        "def test_right(factor):\n    assert ASKED * factor == product.ANSWER + 1\n"
        "def test_wrong(factor):\n    assert ASKED * factor == product.ANSWER\n",
    )
    red = task("unit-tests", "--suite", "tests,inductor_tests", *HERE)
    assert red.code == 4, red.err
    before = {result.job.model: (result.status, result.reason) for result in read_run(Path("red")).results}

    move()
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")

    assert len(repro(task, "again", "--models", "*")) == 3
    assert {each.job.model: (each.status, each.reason) for each in read_run(Path("again")).results} == before


def test_a_repacked_wheel_installs_its_programs_and_data_again(tmp_path):
    files = {
        "tool/__init__.py": "def main(): print('ran')",
        "tool-1.data/data/lib/libtool.so": "bytes",
        "tool-1.data/scripts/plain": "#!python\nimport tool; tool.main()",
        "tool-1.dist-info/entry_points.txt": "[console_scripts]\ngenerated = tool:main",
    }
    wheel = make_wheel(tmp_path / "made", "tool", "1", files)
    for venv in (tmp_path / "one", tmp_path / "two"):
        subprocess.run(uv("venv", "--relocatable", "--python", sys.executable, venv), check=True)
        subprocess.run(uv("pip", "install", "--python", venv, wheel), check=True)
        wheel = repack(next(venv.glob("lib/*/site-packages/tool-1.dist-info")), tmp_path / "repacked")
    shutil.rmtree(tmp_path / "one")
    assert (venv / "lib/libtool.so").read_text() == "bytes"
    assert [subprocess.check_output(venv / "bin" / name) for name in ("plain", "generated")] == [b"ran\n"] * 2
