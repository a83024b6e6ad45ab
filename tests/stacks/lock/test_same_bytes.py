"""A lock names bytes, and an index that is down changes nothing about it."""

import hashlib
import json
import shutil
import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError, StackError
from inductor_rig.locations import home
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.lock.swaps import swaps_between
from inductor_rig.stacks.provision import provide, reopen
from inductor_rig.stacks.source.source_trees import require_unchanged_trees
from inductor_rig.stacks.spec.files import load_stacks
from support.packages import (
    Repository,
    evaluate,
    locked,
    make_torch,
    make_triton,
    make_wheel,
    project,
    publish,
    serve,
)

CPU = '[components.torch]\nversion = "2.13.0"\n'


@pytest.fixture
def pypi(unconfigured, tmp_path, monkeypatch):
    """A stand-in for PyPI, whose torch is a CUDA build."""
    publish("pypi", make_torch(".", "2.13.0"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with serve(tmp_path / "pypi") as (url, _):
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        yield


def on_another_host(monkeypatch):
    shutil.rmtree(home())
    monkeypatch.setenv("UV_CACHE_DIR", str(Path("other-uv-cache").resolve()))


@pytest.mark.parametrize("text", ['packages = ["triton"]', '[components.triton]\nversion = "3.6.0"'])
def test_a_wheel_with_the_same_version_and_other_bytes_is_refused(pypi, monkeypatch, text):
    publish("pypi", make_triton(".", "3.6.0"))
    with provide(locked(text), print) as environment:
        record = environment.record
    publish("pypi", make_wheel(".", "triton", "3.6.0", {"triton/__init__.py": "__version__ = 'other'"}))
    on_another_host(monkeypatch)

    with pytest.raises(StackError, match=r"triton==3\.6\.0 is not the file that was locked"):
        reopen(record, print).__enter__()

    assert locked(text).digest != record.digest
    of_old_release = replace(LockedStack.from_document(record.source), hashes={}, request=None)
    with provide(of_old_release, print) as environment:
        assert evaluate(environment, "triton") == "other"


def test_the_locked_file_is_found_in_a_later_index(pypi, tmp_path, monkeypatch):
    publish("pypi", make_triton(".", "3.6.0"))
    own = make_wheel(".", "triton", "3.6.0", {"triton/__init__.py": "__version__ = 'of PyTorch'"})
    publish("pytorch/cpu", make_torch(".", "2.13.0+cpu"), own)
    with provide(locked(CPU, "triton.version=3.6.0"), print) as environment:
        assert evaluate(environment, "triton") == "of PyTorch"


def test_an_index_that_answers_503_once_changes_nothing(pypi, tmp_path, monkeypatch):
    publish("pytorch/cpu", make_torch(".", "2.13.0+cpu"))
    outages = [True]
    with serve(tmp_path / "pytorch", is_down=lambda path: outages and outages.pop()) as (url, _):
        monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", url)
        with pytest.raises(UnavailableError, match="could not be asked") as caught:
            locked(CPU)
        assert "503" in caught.value.remedy
        afterwards = locked(CPU)
        outages.append(True)
        with pytest.raises(UnavailableError, match="could not be installed"):
            provide(afterwards, print).__enter__()
        with provide(afterwards, print) as environment:
            assert evaluate(environment, "torch") == "2.13.0+cpu"
        on_another_host(monkeypatch)
        assert locked(CPU).digest == afterwards.digest


def test_an_index_that_refuses_or_is_switched_off_is_not_an_index_that_lacks_the_wheel(pypi, monkeypatch):
    with serve(Path.cwd(), password="hunter2") as (url, _):
        monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", url)
        with pytest.raises(UnavailableError, match="could not be asked") as caught:
            locked(CPU)
    assert "INDUCTOR_RIG_TORCH_INDEX" in caught.value.remedy
    monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", "none")
    assert locked(CPU).packages == {"torch": "2.13.0"}
    publish("pytorch/cpu", make_torch(".", "2.13.0+cpu"))
    monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", Path("pytorch").resolve().as_uri())
    assert locked(CPU).packages == {"torch": "2.13.0+cpu"}


def test_only_a_network_that_has_no_such_host_makes_pytorchs_own_index_absent(pypi, tmp_path, monkeypatch):
    """The name server is a stand-in, and the index's address is that of a loopback server."""
    publish("pytorch/cpu", make_torch(".", "2.13.0+cpu"))
    answers, said = [socket.EAI_NONAME], []

    def look_up(host, port):
        if answers:
            raise socket.gaierror(answers[0], "planted")

    with serve(tmp_path / "pytorch", is_down=lambda path: answers) as (url, _):
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        monkeypatch.setattr(torch_builds, "_PYTORCH_INDEX", url)
        for name in ("INDUCTOR_RIG_TORCH_INDEX", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert locked(CPU).packages == {"torch": "2.13.0"}
        assert lock(load_stacks("mine")[0], say=said.append).packages == {"torch": "2.13.0"}
        assert said == ["This network has no 127.0.0.1, so only your own sources count"]

        for name in ("INDUCTOR_RIG_TORCH_INDEX", "HTTPS_PROXY"):
            with monkeypatch.context() as shell, pytest.raises(UnavailableError):
                shell.setenv(name, url)
                locked(CPU)
        answers[0] = socket.EAI_AGAIN
        with pytest.raises(UnavailableError):
            locked(CPU)
        answers.clear()
        assert locked(CPU).packages == {"torch": "2.13.0+cpu"}


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "UV_CONSTRAINT"])
def test_a_change_of_the_users_constraints_is_heeded(links, monkeypatch, variable):
    for version in "123":
        make_wheel(links, "a", version)
    assert locked('packages = ["a"]').packages == {"a": "3"}
    monkeypatch.setenv(variable, "constraints.txt")
    for version in "21":
        Path("constraints.txt").write_text(f"a<={version}")
        assert locked('packages = ["a"]').packages == {"a": version}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("UV_OVERRIDE", "a==2", "a: 2 was installed, where the lock says 1"),
        ("UV_EXCLUDE", "a", "a: nothing was installed"),
        ("UV_NO_VERIFY_HASHES", "", "a==1 is not the file that was locked"),
    ],
)
def test_no_setting_of_uv_gets_past_a_lock(links, monkeypatch, variable, value, message):
    make_wheel(links, "a", "1")
    stack = locked('packages = ["a"]')
    make_wheel(links, "a", "2")
    make_wheel(links, "a", "1", {"a.py": "other = 'bytes'"})
    on_another_host(monkeypatch)
    Path("setting.txt").write_text(value)
    monkeypatch.setenv(variable, "setting.txt" if value else "1")
    with pytest.raises(UnavailableError, match=message):
        provide(stack, print).__enter__()


def test_a_file_that_a_working_tree_links_to_is_part_of_the_stack(links, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (outside := tmp_path / "kernel.py").write_text("first")
    (tree / "kernel.py").symlink_to(outside)
    text = f'[components.bench]\npath = "{tree}"'
    first = locked(text)
    outside.write_text("second")
    assert locked(text).digest != first.digest
    with pytest.raises(InputError, match="has changed"):
        require_unchanged_trees(first)

    of_old_release = hashlib.sha256(f"kernel.py\0{outside}\0".encode()).hexdigest()
    bench = replace(first.components["bench"], sha256=of_old_release)
    require_unchanged_trees(replace(first, components={"bench": bench}))


def test_a_folder_that_a_working_tree_links_to_is_part_of_the_stack(links, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (outside := tmp_path / "kernels").mkdir()
    (outside / "kernel.py").write_text("first")
    (outside / "back").symlink_to(tree)
    (tree / "kernels").symlink_to(outside)
    text = f'[components.bench]\npath = "{tree}"'
    first = locked(text)
    (outside / "kernel.py").write_text("second")
    assert locked(text).digest != first.digest


def test_a_run_is_not_resumed_with_another_harness_in_the_tree_of_an_installed_project(links, tmp_path):
    tree = Repository(tmp_path / "bench")
    tree.commit(project("bench", "1", {"bench.py": ""}) | {"benchmarks/run.py": "first"})
    with provide(locked(f'[components.bench]\npath = "{tree}"'), print) as environment:
        assert environment.checkouts["bench"] == tree.path
    tree.write({"benchmarks/run.py": "second"})
    with pytest.raises(InputError, match="has changed"):
        reopen(environment.record, print).__enter__()


def with_post_install(command, more=""):
    return f"{CPU}post_install = {json.dumps(command)}\n{more}"


def test_what_post_install_reads_is_part_of_the_stack(links, tmp_path):
    make_torch(links, "2.13.0+cpu")
    make_wheel(links, "pip", "25")
    script, data = tmp_path / "envs/fix.py", tmp_path / "envs/fix/version.txt"
    data.parent.mkdir(parents=True)
    script.write_text(f"import torch; open(torch.__file__, 'a').write(open({str(data)!r}).read())")
    text = with_post_install(["python", "fix.py"], 'post_install_inputs = ["fix.py", "fix/*.txt"]')
    for version in ("first", "second"):
        data.write_text(f"__version__ = {version!r}")
        with provide(locked(text), print) as environment:
            assert evaluate(environment, "torch") == version

    data.write_text("")
    shutil.rmtree(home() / "envs")
    with pytest.raises(InputError, match=r"fix/\*\.txt has changed since the stack was locked"):
        reopen(environment.record, print).__enter__()
    data.unlink()
    with pytest.raises(InputError, match="Nothing matches"):
        locked(text)


def test_a_file_that_the_command_names_needs_no_declaring(links, tmp_path, monkeypatch):
    make_torch(links, "2.13.0+cpu")
    make_wheel(links, "pip", "25")
    (fix := tmp_path / "my fix.patch").touch()
    (plain := tmp_path / "fix.py").touch()
    (output := tmp_path / "output").touch()
    monkeypatch.setenv("FIX", str(plain))
    commands = {
        fix: [["git", "apply", str(fix)], ["sh", "-c", f"cd /tmp && patch -p1 < '{fix}' >> {output}"]],
        plain: [[sys.executable, "-c", f"exec(open('{plain}').read())"], ["sh", "-c", "python $FIX"]],
    }
    for path, alike in commands.items():
        for command in alike:
            inputs = locked(with_post_install(command)).components["torch"].post_install_inputs
            assert [files.pattern for files in inputs] == [str(path)]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (["sh", "-c", 'cp "$FIXES/data.py" .'], ""),
        (["sh", "-c", "cp ${FIXES}/d*.py ."], ""),
        (["sh", "-c", "cd $FIXES && python data.py"], ""),
        (["python", "-c", "import os; open(os.path.join(os.environ['FIXES'], 'data.py'))"], ""),
        (["python", "fixes/run.py"], "import os, data"),
        (["python", "fixes/run.py"], "import middle"),
        (["python", "fixes/run.py"], "open(Path(__file__).parent / 'data.py')"),
        (["sh", "fixes/run.sh"], 'cp "$(dirname "$0")/data.py" . > $FIXES/notes'),
        (["sh", "fixes/run.sh"], "cp $FIXES/data.py .  \n# See notes."),
    ],
)
def test_an_undeclared_file_that_post_install_reads_makes_another_stack(links, tmp_path, command, script):
    make_torch(links, "2.13.0+cpu")
    make_wheel(links, "pip", "25")
    (fixes := tmp_path / "envs/fixes").mkdir(parents=True)
    files = {
        "run.py": script,
        "run.sh": script,
        "middle.py": "from data import fix",
        "data.py": "",
        "notes": "",
    }
    for name, text in files.items():
        (fixes / name).write_text(text)
    declared = f'post_install_inputs = ["{command[1]}"]' if script else ""
    text = f'env = {{ FIXES = "{fixes}" }}\n' + with_post_install(command, declared)
    first = locked(text).digest

    (fixes / "notes").write_text("not read")
    assert locked(text).digest == first
    (fixes / "data.py").write_text("fix = 2")
    assert locked(text).digest != first


@pytest.mark.parametrize("origin", ['version = "3.6.0"', 'wheel = "../links/triton-3.6.0-py3-none-any.whl"'])
def test_what_triton_or_a_given_wheel_requires_is_locked_too(links, monkeypatch, origin):
    files = {"triton/__init__.py": "__version__ = '3.6.0'"}
    make_wheel(
        links, "triton", "3.6.0", files, ["helper", "absent; extra == 'test'", "other; os_name == 'nt'"]
    )
    make_wheel(links, "helper", "1")
    with provide(locked(f"[components.triton]\n{origin}"), print) as environment:
        record = environment.record
    make_wheel(links, "helper", "2")
    on_another_host(monkeypatch)
    with reopen(record, print) as environment:
        assert evaluate(environment, "helper") == "1"

    make_wheel(links, "helper", "1", {"helper.py": "other = 'bytes'"})
    shutil.rmtree("other-uv-cache")
    on_another_host(monkeypatch)
    with pytest.raises(StackError, match="helper==1 is not the file that was locked"):
        reopen(record, print).__enter__()


def test_a_given_torch_gets_its_libraries_from_pytorchs_index_and_keeps_them_in_a_swap(pypi):
    stacks = []
    for version in "12":
        publish("pytorch/cpu", make_wheel(".", "rocm-sdk", version))
        wheel = make_torch("given", f"2.{version}.0+cpu", [f"rocm-sdk=={version}"])
        stacks.append(locked(f'[components.torch]\nwheel = "{wheel.resolve()}"'))
    assert [stack.packages for stack in stacks] == [{"rocm-sdk": "1"}, {"rocm-sdk": "2"}]
    assert {name: stack.digest for name, stack in swaps_between(*stacks).items()} == {
        "torch": stacks[1].digest
    }
