"""`stacks`, `clean`, `doctor` and the `env` sessions, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from inductor_rig.locations import home
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.spec.files import load_stacks
from support.gpus import simulate_gpus
from support.packages import Repository, locked, make_torch, make_triton, make_wheel, project, stack_file

CPU = '[components.torch]\nversion = "2.13.0"\n'


@pytest.fixture(autouse=True)
def wheels(links):
    make_torch(links, "2.13.0+cpu")
    for version in ("3.6.0", "3.7.1"):
        make_triton(links, version)


def build(*overrides):
    with provide(locked(CPU, *overrides), print) as environment:
        (home() / "caches" / environment.record.digest).mkdir(parents=True)
        return environment.record.digest


def names(kind):
    return {path.name for path in home().glob(f"{kind}/*")}


def test_nox_has_an_id_for_each_combination_and_builds_what_the_main_job_reuses(pytestconfig, links):
    def nox(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "nox", *arguments], capture_output=True, text=True, check=False
        )

    shutil.copy(pytestconfig.rootpath / "noxfile.py", ".")
    Path("src").symlink_to(pytestconfig.rootpath / "src")
    Path("requirements").mkdir()
    Path("requirements/huggingface.txt").write_text("transformers")
    make_wheel(links, "transformers", "5")
    stack_file(f'{CPU}[components.triton]\nversion = ["3.6.0", "3.7.1"]')
    stack_file("[[[", "broken")
    listed = nox("-l").stdout
    assert "env(mine-triton3.6.0)" in listed
    assert "env(mine-triton3.7.1)" in listed
    assert nox("-s", "env(broken)").returncode == 2
    one, default = nox("-s", "env(mine-triton3.7.1)"), nox("-s", "env", "--", "--stack", "cpu")
    assert "invoke >" not in one.stderr
    assert len(names("envs")) == 2
    for done, reference in ((one, "mine-triton3.7.1"), (default, "cpu")):
        with provide(lock(load_stacks(reference)[0], ["huggingface"]), pytest.fail) as environment:
            assert done.stdout == f"{environment.python}\n"


def test_stacks_shows_state_and_size(rig):
    stack_file("[[[", "broken")
    other = build("triton.version=3.6.0")
    with provide(locked(CPU), print):
        listed = {each["name"]: each for each in json.loads(rig("stacks", "--json").stdout)["stacks"]}
    states = {name: listed[name]["state"] for name in ("mine", f"mine@{other[:8]}", "cuda", "broken")}
    assert list(states.values()) == ["in use", "ready", "not built", "broken"]
    assert listed["mine"]["size"] > 0 == listed["cuda"]["size"]
    stack_file(CPU.replace("2.13.0", "2.14.0"))
    (line,) = (line for line in rig("stacks").stdout.splitlines() if line.startswith("mine "))
    assert line.split() == ["mine", "cpu", "not", "built", "torch", "2.14.0"]


def test_clean_keeps_what_is_in_use_and_what_is_not_the_tools(rig):
    idle, busy = build("triton.version=3.6.0"), build()
    (home() / "envs/conda-base").mkdir()
    with provide(locked(CPU), print):
        assert f"Would remove envs/{idle}" in rig("clean", "--all", "--dry-run").stdout
        assert idle in names("envs")
        assert f"Kept envs/{busy} mine: in use" in rig("clean", "--all").stdout
    assert (names("envs"), names("caches")) == ({busy, "conda-base"}, {busy})


def test_clean_can_be_narrowed_by_age_or_stack(rig):
    old, first, second = build("triton.version=3.6.0"), build("triton.version=3.7.1"), build()
    os.utime(home() / "envs" / old, (0, time.time() - 10 * 24 * 3600))
    rig("clean", "--older-than", "7")
    assert names("envs") == {first, second}
    rig("clean", "--stack", f"mine@{first[:8]}")
    assert names("envs") == {second}
    assert rig("clean", "--stack", "mien").returncode == 2
    rig("clean", "--stack", "envs/mine.toml")
    assert names("envs") == set()


def test_clean_keeps_wheels_and_mirrors_unless_told(rig, tmp_path):
    repo = Repository(tmp_path / "triton")
    repo.commit(project("triton", "1", {"triton/__init__.py": ""}))
    build(f"triton.repo={repo}")
    rig("clean")
    assert [len(names(kind)) for kind in ("envs", "wheels", "mirrors")] == [0, 1, 1]
    rig("clean", "--all")
    assert names("wheels") == names("mirrors") == set()


def test_doctor_passes_a_sound_machine_and_lists_its_gpus(rig, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path / "gpus", "xpu", count=2)
    done = rig(
        "doctor", ZE_AFFINITY_MASK="1", PIP_INDEX_URL="https://user:hunter2@example.invalid", PIP_NO_INDEX=""
    )
    assert done.returncode == 0, done.stdout
    assert "xpu:0" in done.stdout
    assert "xpu:1" not in done.stdout
    assert "https://example.invalid" in done.stdout


def test_doctor_gives_a_remedy_for_each_fault(rig, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path / "gpus", "cuda", count=2)
    stack_file("[[[")
    faults = {"CXX": "absent++", "CUDA_VISIBLE_DEVICES": "5", "INDUCTOR_RIG_HOME": "envs/mine.toml/home"}
    done = rig("doctor", "--json", SETVARS_COMPLETED="1", **faults)
    findings = [each for each in json.loads(done.stdout)["findings"] if each["level"] != "ok"]
    assert done.returncode == 2
    assert {each["topic"] for each in findings} >= {"compiler", "devices", "disk", "oneapi", "stacks"}
    assert all(each["remedy"] for each in findings)


def test_a_failed_step_is_seen_under_a_parent_that_ignores_its_children(rig, links):
    make_wheel(links, "a", "1")
    make_wheel(links, "pip", "25")
    stack_file('[components.a]\nversion = "1"\npost_install = ["false"]')
    command = ["bash", "-c", 'trap "" CHLD; exec "$@"', "bash", *rig.command, "env", "--stack", "mine"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "its post_install failed" in done.stderr) == (6, True), done.stderr
