"""What a wheel from source requires is locked, by version and hash, once the wheel is built."""

import shutil
from pathlib import Path

import pytest

from inductor_rig.errors import StackError
from inductor_rig.locations import home
from inductor_rig.stacks.catalogue import environments_of
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.varying import at_commit, vary
from inductor_rig.stacks.provision import provide, reopen
from inductor_rig.stacks.spec.files import load_stacks
from support.packages import Repository, evaluate, locked, make_wheel, project


@pytest.fixture
def widget(links, tmp_path):
    make_wheel(links, "helper", "1", requires=["inner"])
    make_wheel(links, "inner", "1")
    return Repository(tmp_path / "widget")


def requiring(widget, *requirements, more=""):
    widget.commit(project("widget", "1", {"widget.py": ""}, requires=requirements))
    return locked(f'{more}\n[components.widget]\nrepo = "{widget}"')


def versions_in(environment):
    lock = LockedStack.from_document(environment.record.source)
    return {name: release.version for name, release in lock.required_by_builds.items()}


def test_another_host_gets_the_same_bytes_or_none(widget, links, monkeypatch):
    stack = requiring(widget, "helper")
    with provide(stack, print) as environment:
        record = environment.record
    assert [entry.digest for entry in environments_of(load_stacks("mine")[0])] == [record.digest]

    make_wheel(links, "inner", "2")
    with provide(stack, print) as again:
        assert again.record.digest == record.digest
    shutil.rmtree(home())
    with reopen(record, print) as repeated, provide(stack, print) as afresh:
        assert (evaluate(repeated, "inner"), evaluate(afresh, "inner")) == ("1", "2")
        assert repeated.record.digest == record.digest != afresh.record.digest

    make_wheel(links, "inner", "1", {"inner.py": "other = 'bytes'"})
    shutil.rmtree(home() / "envs")
    monkeypatch.setenv("UV_CACHE_DIR", str(Path("other-uv-cache").resolve()))
    with pytest.raises(StackError, match="inner==1 is not the file that was locked"):
        reopen(record, print).__enter__()


def test_a_stack_that_is_varied_or_compared_keeps_those_versions_that_fit(widget, links):
    with provide(requiring(widget, "helper"), print) as first:
        stored = LockedStack.from_document(first.record.source)
        make_wheel(links, "inner", "2")
        make_wheel(links, "helper", "2", requires=["inner"])
        second = requiring(widget, "helper>=2")
        with provide(second, print, beside=first) as compared:
            assert versions_in(compared) == {"helper": "2", "inner": "1"}
    with provide(at_commit(stored, "widget", "main"), print) as varied:
        assert varied.record.digest == compared.record.digest


@pytest.mark.parametrize(("change", "added"), [("widget.version=0.9", "widget"), ("packages=other", "other")])
def test_they_keep_their_versions_when_a_release_comes_to_require_them(widget, links, change, added):
    with provide(requiring(widget, "helper"), print) as first:
        stored = LockedStack.from_document(first.record.source)
    make_wheel(links, "helper", "2")
    make_wheel(links, added, "0.9", requires=["helper"])
    [varied] = vary(stored, [change])
    with provide(varied, print) as environment:
        assert (evaluate(environment, added), evaluate(environment, "helper")) == ("0.9", "1")


def test_the_stacks_packages_and_the_users_constraints_limit_the_choice(widget, links, monkeypatch):
    make_wheel(links, "helper", "2", requires=["inner>=2"])
    for name, version in (("inner", "2"), ("other", "1"), ("other", "2")):
        make_wheel(links, name, version)
    Path("constraints.txt").write_text("other<2")
    monkeypatch.setenv("PIP_CONSTRAINT", str(Path("constraints.txt").resolve()))
    pinned = 'packages = ["inner==1"]'
    with provide(requiring(widget, "helper", "other", more=pinned), print) as environment:
        assert versions_in(environment) == {"helper": "1", "other": "1"}
    with provide(requiring(widget, "inner", more=pinned), print) as environment:
        assert versions_in(environment) == {}
    with pytest.raises(StackError, match="cannot be had beside the locked versions"):
        provide(requiring(widget, "inner>=2", more=pinned), print).__enter__()
