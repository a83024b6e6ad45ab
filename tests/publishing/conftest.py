import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from inductor_rig.cli import commands
from inductor_rig.cli.program import main
from support import nights


@pytest.fixture
def task(capsys, monkeypatch):
    """Run a task in this process, which is ten times quicker than `rig`."""
    monkeypatch.setattr(commands.signal, "signal", lambda *_: None)

    def run(*arguments):
        capsys.readouterr()
        code = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def publish(task):
    def run(source, form, to, *options, code=0):
        done = task("publish", "--run", source, "--format", form, "--to", to, *options)
        assert done.code == code, done.err
        return done.err if code else done.out

    return run


@pytest.fixture
def night():
    """Store the run of one night, whose torch has the commit `c0ffee<number>`."""

    def store(number, *results, name=None, digest="d1", purpose="night", missing=(), **given):
        stack = replace(nights.STACK, digest=digest, commits={"torch": f"c0ffee{number:02}"})
        started = 1_800_000_000.123456 + 86_400 * number
        run = nights.run(*results, name=name or f"night{number}", stack=stack, started=started, **given)
        kept = tuple(each for each in run.results if each.job.model not in missing)
        return nights.stored(replace(run, plan=replace(run.plan, purpose=purpose), results=kept))

    return store


@pytest.fixture
def github(monkeypatch, tmp_path):
    """Set the variables and the event file of a workflow."""

    def set_up(event=(), **variables):
        (tmp_path / "event.json").write_text(
            json.dumps({"repository": {"default_branch": "main"}, **dict(event)})
        )
        usual = {"repository": "org/repo", "run_id": "77", "run_attempt": "2", "ref": "refs/heads/main"}
        for name, value in (usual | {"event_path": str(tmp_path / "event.json")} | variables).items():
            monkeypatch.setenv(f"GITHUB_{name.upper()}", value)

    return set_up
