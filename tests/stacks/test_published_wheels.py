"""Real stacks from published wheels. Together they download several gigabytes."""

import json
from pathlib import Path

import pytest

from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.provision import provide, verify
from inductor_rig.stacks.spec.files import load_stacks
from support.packages import Repository, evaluate, project, stack_file

pytestmark = pytest.mark.heavy


def opened(stack):
    return provide(lock(stack, ["huggingface"]), print)


def test_the_last_ipex_passes_a_model_on_cpu(rig):
    job = ["--models", "ElectraForCausalLM", "--dtypes", "float32", "--modes", "inference"]
    done = rig("accuracy", "--stack", "ipex-cpu", *job, "--json", timeout=1800)
    assert done.returncode == 0, done.stderr
    assert [each["models"] for each in json.loads(done.stdout)["configs"]] == [{"ElectraForCausalLM": "pass"}]


def test_one_torch_with_two_tritons_imports_each():
    stack_file('[components.torch]\nversion = "2.13.0"\n[components.triton]\nversion = ["3.6.0", "3.7.1"]')
    seen = []
    for stack in load_stacks("mine"):
        with opened(stack) as environment:
            seen.append((evaluate(environment, "triton"), verify(environment, {}).versions["triton"]))
    assert seen == [("3.6.0", "3.6.0"), ("3.7.1", "3.7.1")]


def test_the_pip_runtime_of_oneapi_loads():
    with opened(*load_stacks("cpu", ["oneapi.version=2025.1", "oneapi.runtime=pip"])) as environment:
        assert evaluate(environment, "ctypes", "CDLL('libsycl.so.8')._name") == "libsycl.so.8"
        assert verify(environment, {}).versions["oneapi"].startswith("2025.1.")


def test_a_stack_that_differs_in_one_cached_component_is_made_of_what_is_there(rig, tmp_path):
    def torchs_bytecode(done):
        assert done.returncode == 0, done.stderr
        venv = Path(done.stdout.strip()).parents[1]
        [path] = venv.glob("lib/*/site-packages/torch/__pycache__/__init__.*.pyc")
        return path.read_bytes()

    repo = Repository(tmp_path / "triton")
    repo.commit(project("triton", "3.7.1", {"triton/__init__.py": ""}))
    first = rig("env", "--stack", "cpu")
    wheel = Path(rig("build-triton", "--stack", "cpu", "--repo", repo).stdout.strip())
    built_at = wheel.stat().st_mtime_ns
    second = rig("env", "--stack", "cpu", "--set", f"triton.repo={repo}")

    assert second.stdout != first.stdout and wheel.stat().st_mtime_ns == built_at
    # Bytecode names its source's path, so it is equal only if it was copied.
    assert torchs_bytecode(second) == torchs_bytecode(first)
