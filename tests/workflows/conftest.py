import json
from pathlib import Path

import pytest

from support import simulated
from support.packages import Repository, offer_stand_in_torch, project, stack_file
from support.runs import MODELS
from support.tool import run_tool


class Component(Repository):
    def change(self, message="Change", breaks=(), seconds=0.02, builds=True):
        name = self.path.name
        source = {f"{name}.py": f"BREAKS = {list(breaks)}\nSECONDS = {seconds}\n"}
        return self.commit(
            project(name, "1.0", source, on_build="" if builds else "raise SystemExit(1)"), message
        )


class World:
    """A stack of torch and two components in git, and jobs that feel their changes."""

    def __init__(self, options):
        self.options = ("--stack", "mine", "--modes", "inference", *options)
        self.widget, self.gadget = Component(Path("widget").resolve()), Component(Path("gadget").resolve())
        self.first = self.widget.change("Begin")
        self.gadget.change("Begin")
        stack_file(f"""
            [components.torch]
            version = "2.13.0"
            [components.widget]
            repo = "{self.widget}"
            [components.gadget]
            repo = "{self.gadget}"
            """)
        self._builds = Path("builds").open("w+")  # noqa: SIM115

    def builds(self):
        """The components built since this was last asked."""
        return self._builds.read().split()

    def command(self, *arguments):
        return [*simulated.COMMAND, *map(str, arguments)]

    def run(self, *arguments):
        return run_tool(arguments, timeout=3000, command=simulated.COMMAND)

    def answer(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)


@pytest.fixture
def quick_world(monkeypatch, tmp_path):
    """With a stand-in for torch, so that a stack builds in a moment."""
    offer_stand_in_torch(monkeypatch, tmp_path)
    return World(("--harness", "simulated", "--suite", "components"))


@pytest.fixture(params=["simulated", pytest.param("real", marks=[pytest.mark.heavy, pytest.mark.torch])])
def world(request, monkeypatch, tmp_path):
    if request.param == "simulated":
        return request.getfixturevalue("quick_world")
    monkeypatch.setenv("BUILDS", str(tmp_path / "builds"))
    return World(("--suite", MODELS / "components.py", "--backend", f"{MODELS / 'components.py'}:backend"))
