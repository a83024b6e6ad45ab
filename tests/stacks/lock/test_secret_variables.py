import json
import shutil
import tarfile
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.lock import secret_variables
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.provision import provide, reopen
from inductor_rig.stacks.store import digest_of
from support import nights
from support.packages import locked, make_torch


def test_a_stack_file_may_set_what_the_first_release_took_and_no_record_keeps_it(links, monkeypatch):
    make_torch(links, "2.13.0+cpu")
    text = 'env = { MYSQL_PWD = "SEKRET7", CA_PEM = "/dev/null", USE_COOKIES = "0" }\n'
    with provide(locked(text + '[components.torch]\nversion = "2.13.0"\n'), print) as environment:
        record = environment.record
        assert environment.variables["MYSQL_PWD"] == "SEKRET7"
    assert record.source["env"] == {"MYSQL_PWD": "(secret)", "CA_PEM": "/dev/null", "USE_COOKIES": "0"}
    assert "SEKRET7" not in json.dumps(asdict(record))

    def reopened():
        with reopen(record, print) as again:
            return again.variables["MYSQL_PWD"]

    assert reopened() == "SEKRET7"
    for value, message in ((None, "Set MYSQL_PWD|was not stored"), ("other", "another value of MYSQL_PWD")):
        monkeypatch.setattr(secret_variables, "_given", {})
        if value:
            monkeypatch.setenv("MYSQL_PWD", value)
        with pytest.raises(InputError, match=message):
            reopened()
    monkeypatch.setenv("MYSQL_PWD", "SEKRET7")
    assert reopened() == "SEKRET7"


def test_a_builds_variables_are_hidden_and_still_name_its_wheel():
    one, other = (
        LockedStack("s", "3.11", "cpu", {"a": LockedComponent("a", path="p", build_env={"DB_PW": value})})
        for value in ("SEKRET7", "SEKRET8")
    )
    assert "SEKRET" not in json.dumps(one.document()) and one.wheel_key("a") != other.wheel_key("a")
    assert LockedStack.from_document(one.document()) == one


def test_a_record_of_the_first_release_keeps_its_digest_and_loses_its_secret_on_the_way_out(task):
    source = {"format": 1, "name": "main", "python": "3.11", "device": "cpu", "env": {"DB_PW": "SEKRET7"}}
    stack = LockedStack.from_document(source)
    assert stack.digest == digest_of(source | {"name": ""})
    run = nights.run(A="fail_to_run", started=1e9, stack=StackRecord("main", stack.digest, "cpu", source))
    nights.stored(replace(run, results=(replace(run.results[0], log="a.log"),)))
    nights.written("run/a.log", "refused SEKRET7")
    task("summary", "--run", "run", "--to", "out")
    nights.written("run/report.html", "refused SEKRET7")
    shutil.copytree("run", "nights/1")
    assert task("dashboard", "--history", "nights", "--to", "out/site").code == 0
    assert list(Path("out/site").rglob("a.log"))
    task("publish", "--run", "run", "--format", "archive", "--to", "sent")
    with tarfile.open(next(Path("sent").iterdir())) as archive:
        archive.extractall("out/unpacked", filter="data")
    everything = "".join(each.read_text() for each in Path("out").rglob("*") if each.is_file())
    assert "refused (secret)" in Path("out/report.html").read_text() and "SEKRET7" not in everything
