import json
import shutil
import tarfile
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.provision import provide, reopen
from inductor_rig.stacks.store import digest_of
from support import nights
from support.packages import locked, make_torch

TORCH = '[components.torch]\nversion = "2.13.0"\n'


ALWAYS_REFUSED = {"HF_TOKEN": "SEKRET7", "AWS_REGION": "SEKRET7", "DB": "https://me:SEKRET7@db.invalid"}
ONCE_ACCEPTED = {"MYSQL_PWD": "SEKRET7", "DB_CREDS": "SEKRET7", "CHAT": "https://hooks.slack.com/SEKRET7"}


@pytest.mark.parametrize(("name", "value"), {**ALWAYS_REFUSED, **ONCE_ACCEPTED}.items())
def test_a_new_stack_may_hold_no_secret(name, value):
    variables = f'env = {{ {name} = "{value}" }}\n'
    stacks = [
        (f"format = 2\n{variables}{TORCH}",),
        (f'format = 2\n[components.a]\npath = "."\nbuild_{variables}',),
        (TORCH, f"env.{name}={value}"),
        (TORCH, "torch.commit=main", f"torch.build_env.{name}={value}"),
    ]
    if name in ALWAYS_REFUSED:
        stacks.append((variables + TORCH,))
    for stack in stacks:
        with pytest.raises(InputError, match=f"{name} looks like a secret") as refusal:
            locked(*stack)
        assert "SEKRET7" not in str(refusal.value)


def test_a_file_of_format_1_keeps_its_secrets_for_its_jobs_and_nothing_stores_them(links, monkeypatch):
    make_torch(links, "2.13.0+cpu")
    text = TORCH + "[env]\n" + "".join(f'{name} = "{value}"\n' for name, value in ONCE_ACCEPTED.items())
    with provide(locked(text), print) as environment:
        assert environment.variables.items() >= ONCE_ACCEPTED.items()
    stored = json.dumps(asdict(environment.record))
    assert "SEKRET7" not in stored
    assert locked(text.replace("SEKRET7", "SEKRET8")).digest == environment.record.digest
    assert len(list(home().glob("origins/*"))) == 1

    for name, value in ONCE_ACCEPTED.items():
        monkeypatch.setenv(name, value)
    with reopen(StackRecord(**json.loads(stored)), print) as resumed:
        assert resumed.variables.items() >= ONCE_ACCEPTED.items()


def test_a_lock_that_an_earlier_release_stored_with_a_webhook_in_the_clear_opens_whole():
    source = {"format": 1, "name": "", "python": "3.11", "device": "cpu", "env": ONCE_ACCEPTED}
    stack = LockedStack.from_document(source)
    assert stack.has_digest(digest_of(source))
    assert LockedStack.from_document(stack.document()).env == ONCE_ACCEPTED


def test_a_stored_lock_with_a_secret_opens_with_its_value_from_the_environment(links, monkeypatch):
    make_torch(links, "2.13.0+cpu")
    harmless = {"CA_PEM": "/dev/null", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    stack = locked('env = { CA_PEM = "/dev/null", HF_HUB_DISABLE_IMPLICIT_TOKEN = "1" }\n' + TORCH)
    stack = replace(stack, env={**stack.env, "MYSQL_PWD": "SEKRET7"})
    # As release 0.2.0 stored it: with a mask for the value, and a digest over the value itself.
    source = json.loads(json.dumps(stack.document()))
    record = StackRecord(stack.name, digest_of(stack._identity()), "cpu", source)
    assert source["env"] == {**harmless, "MYSQL_PWD": "(secret)"}

    for value, message in ((None, "Set MYSQL_PWD|was not stored"), ("other", "another value of MYSQL_PWD")):
        if value:
            monkeypatch.setenv("MYSQL_PWD", value)
        with pytest.raises(InputError, match=message), reopen(record, print):
            pass
    monkeypatch.setenv("MYSQL_PWD", "SEKRET7")
    with reopen(record, print) as environment:
        assert environment.variables["MYSQL_PWD"] == "SEKRET7"
        assert "SEKRET7" not in json.dumps(asdict(environment.record))


def test_no_digest_depends_on_a_secret():
    one, other = (
        LockedStack("s", "3.11", "cpu", {"a": LockedComponent("a", path="p", build_env={"DB_PW": value})})
        for value in ("SEKRET7", "SEKRET8")
    )
    assert "SEKRET" not in json.dumps(one.document())
    assert (one.digest, one.wheel_key("a")) == (other.digest, other.wheel_key("a"))
    assert LockedStack.from_document(one.document()) == one


def test_a_pull_requests_code_inherits_only_what_is_allowed(monkeypatch):
    unknown = {"DATABASE": "s3cret", "CHAT": "https://chat.example/T0/B1", "https_proxy": "http://a:pw@proxy"}
    allowed = {"CUDA_HOME": "/cuda", "TRITON_DEBUG": "1", "LC_ALL": "C", "MY_FLAGS": "-O2", "HF_TOKEN": "t0k"}
    for name, value in {**unknown, **allowed, "TRITON_API_KEY": "s3cret"}.items():
        monkeypatch.setenv(name, value)
    env = {"CFLAGS": "${MY_FLAGS}", "OTHER": "${TRITON_API_KEY}"}
    trusted = LockedStack("s", "3.11", "cpu", env=env, pass_env=("HF_*",))
    untrusted = LockedStack.from_document(replace(trusted, untrusted=True).document())

    assert untrusted.inherited_variables().items() >= allowed.items()
    assert not untrusted.inherited_variables().keys() & {*unknown, "TRITON_API_KEY"}
    assert trusted.inherited_variables().items() >= unknown.items()
    assert untrusted.digest == trusted.digest


def test_a_record_of_the_first_release_opens_and_loses_its_secret_on_the_way_out(task):
    source = {"format": 1, "name": "main", "python": "3.11", "device": "cpu", "env": {"DB_PW": "SEKRET7"}}
    stack = LockedStack.from_document(source)
    assert stack.has_digest(digest_of(source | {"name": ""}))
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
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall("out/unpacked")
    everything = "".join(each.read_text() for each in Path("out").rglob("*") if each.is_file())
    assert "refused (secret)" in Path("out/report.html").read_text() and "SEKRET7" not in everything
