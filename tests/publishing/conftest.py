import json
from dataclasses import replace

import pytest

from support import nights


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
