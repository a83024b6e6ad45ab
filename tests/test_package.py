"""The tool as users install it, run from a folder outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from inductor_rig.cli.program import namespace
from inductor_rig.stacks.install.index_config import uv_settings
from support.runs import statuses_by

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = ("distributed", "boto3")
SUITE = """
import json, pathlib, sys, torch

class Small(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        pathlib.Path(__file__).with_name("path.json").write_text(json.dumps(sys.path))

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
"""
EVERY_HELP = """
import contextlib
from inductor_rig.cli.program import main, namespace
for task in namespace.task_names:
    with contextlib.suppress(SystemExit):
        main([task, "--help"])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    options, variables = uv_settings()
    return run(sys.executable, "-m", "uv", *arguments, *options, env=variables)


def install(folder, requirement):
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, "--constraints", ROOT / "requirements/dev.txt", requirement)
    return folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), ("commit", "-m", "Copy")):
        run("git", "-C", copy, *settings, *arguments)
    return copy


@pytest.fixture(scope="module")
def distributions(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", repository, "--python", sys.executable, "--out-dir", folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(distributions, tmp_path_factory):
    return install(tmp_path_factory.mktemp("from-wheel"), distributions[1])


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return install(
        tmp_path_factory.mktemp("from-git"), f"inductor-rig[cluster,s3] @ git+{repository.as_uri()}"
    )


@pytest.fixture(params=["from_wheel", "from_git"])
def venv(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def away_from_the_checkout(monkeypatch):
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


def answer(venv, *arguments):
    return json.loads(run(venv / "bin/inductor-rig", *arguments, "--json"))


def test_the_wheel_has_every_source_and_shipped_file_and_nothing_else(repository, distributions):
    def files(pattern, top):
        return {str(path.relative_to(top)) for path in top.glob(pattern) if path.is_file()}

    sdist, wheel = distributions
    shipped = {*files("envs/**/*", repository), *files("requirements/*", repository), "plans.toml"}
    shipped |= files("miscompiles/*", repository)
    expected = files("**/*", repository / "src") | {f"inductor_rig/shipped/{name}" for name in shipped}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names >= {"noxfile.py", "tasks.py", "scripts/run", "tests/conftest.py"}


def test_every_task_has_its_help(venv):
    assert "--models" in run(venv / "bin/inductor-rig", "accuracy", "--help")
    helps = run(venv / "bin/python", "-c", EVERY_HELP)
    assert [task for task in namespace.task_names if f" {task} [OPTIONS]" not in helps] == []


def test_the_extras_come_only_when_asked_for(from_wheel, from_git):
    run(from_git / "bin/python", "-c", f"import {', '.join(EXTRAS)}")
    assert [path for name in EXTRAS for path in from_wheel.glob(f"lib/*/site-packages/{name}")] == []


def test_the_shipped_stacks_plans_and_model_tables_are_found(venv):
    stacks = {each["name"]: each["state"] for each in answer(venv, "stacks")["stacks"]}
    assert stacks == {path.stem: "not built" for path in ROOT.glob("envs/*.toml")}

    suites = ("--suite", "huggingface,timm_models")
    jobs = answer(venv, "accuracy", "--plan", "nightly", *suites, "--gpus", "none", "--dry-run")["jobs"]
    assert {job["dtype"] for job in jobs} == {"amp_bf16", "amp_fp16"}
    assert {job["suite"] for job in jobs} == {"huggingface", "timm_models"}


def test_the_shipped_pins_reach_a_stack(from_wheel):
    pins = (ROOT / "requirements/huggingface.txt").read_text().split()
    [pin] = (each for each in pins if each.startswith("transformers=="))
    Path("bare.toml").write_text('requirements = ["huggingface"]\n')

    # With no index, the resolver's complaint names what it was asked for.
    command = [from_wheel / "bin/inductor-rig", "env", "--stack", "bare.toml"]
    nowhere = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | nowhere)

    assert (done.returncode, pin in done.stderr) == (6, True), done.stderr


def test_local_stacks_and_plans_win(from_wheel):
    Path("envs").mkdir()
    Path("envs/cpu.toml").write_text('[components.torch]\nversion = "2.11.0"\n')
    Path("plans.toml").write_text('[smoke]\nmodels = ["T5Small"]\nmodes = ["training"]\n')

    stacks = {each["name"]: each["components"] for each in answer(from_wheel, "stacks")["stacks"]}
    jobs = answer(from_wheel, "accuracy", "--gpus", "none", "--dry-run")["jobs"]

    assert "2.11.0" in stacks["cpu"] and "xpu" in stacks
    assert [(job["model"], job["mode"]) for job in jobs] == [("T5Small", "training")]


@pytest.mark.torch
@pytest.mark.parametrize(
    "venv", ["from_wheel", pytest.param("from_git", marks=pytest.mark.heavy)], indirect=True
)
def test_a_real_job_runs_and_never_sees_the_tools_packages(venv, stack_python, torch_home, monkeypatch):
    Path("small.py").write_text(SUITE)
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(torch_home))
    # As if the user had activated the tool's environment, and exported its packages too.
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(next(venv.glob("lib/*/site-packages"))))

    job = ("--suite", "small.py", "--dtypes", "float32", "--modes", "inference", "--backend", "aot_eager")
    answer(venv, "accuracy", "--python", stack_python, "--gpus", "none", *job, "--out", "run")

    assert statuses_by("run") == {"Small": "pass"}
    entries = [Path(each).resolve() for each in json.loads(Path("path.json").read_text())]
    assert any(each.is_relative_to(Path(stack_python).parents[1]) for each in entries)
    assert [each for each in entries if each.is_relative_to(venv)] == []
    page = Path("run/report.html").read_text()
    for name in ("page.css", "page.js"):
        assert (ROOT / "src/inductor_rig/reporting/page" / name).read_text().splitlines()[1] in page


@pytest.mark.heavy
@pytest.mark.torch
def test_the_main_job_builds_its_stack_and_passes(venv):
    configs = answer(venv, "accuracy", "--gpus", "none")["configs"]
    assert {each["mode"]: (each["passed"], each["total"]) for each in configs} == {
        "inference": (3, 3),
        "training": (3, 3),
    }
    assert Path("reports/latest/report.html").is_file()


@pytest.fixture
def team(from_wheel, monkeypatch):
    """Runs a command line in a copy of the example team's repository."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/team", "team"))
    monkeypatch.setenv("PATH", str(from_wheel / "bin"), prepend=os.pathsep)
    return lambda line: subprocess.run(line, shell=True, capture_output=True, text=True)


def test_the_teams_session_and_task_stand_beside_ours_and_exit_2_for_a_missing_value(team):
    listed = team("nox -l && invoke --list").stdout.split()
    assert {"night", "inductor_accuracy", "env(team)", "signoff", *namespace.task_names} <= set(listed)
    for line in ("nox -s night -- --out $UNSET", 'invoke signoff --run "$UNSET"', "invoke gate --run $UNSET"):
        done = team(line)
        assert (done.returncode, "error: --" in done.stderr) == (2, True), done.stderr


@pytest.mark.torch
def test_the_teams_session_and_task_pass_and_exit_4_for_a_red_night(team, stack_python, monkeypatch):
    # The stack that the other tests have built, and backends that generate no code, save a minute.
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(Path(stack_python).parents[4]))
    Path("envs/team.toml").write_text('extends = "cpu"\nrequirements = ["huggingface"]')
    Path("wrong.py").write_text("def doubled(graph, inputs):\n    return lambda *xs: [2 * graph(*xs)[0]]\n")
    with Path("plans.toml").open("a") as plans:
        for plan, backend in (("green", "aot_eager"), ("red", "wrong.py:doubled")):
            plans.write(f'[{plan}]\nextends = "quick"\nbackend = "{backend}"\n')

    for plan, code, status, verdict in (
        ("green", 0, "pass", "passed"),
        ("red", 4, "fail_accuracy", "failed"),
    ):
        night = team(f"nox -s night -- --plan {plan} --out {plan}")
        assert (night.returncode, statuses_by(plan)) == (code, {"GatedUnit": status}), night.stderr
        assert ("Ready to sign off" in night.stdout) == (code == 0)
        signoff = team(f"invoke signoff --run {plan} --models GatedUnit")
        assert (signoff.returncode, signoff.stdout.split()[-1]) == (code, verdict), signoff.stderr


@pytest.mark.heavy
@pytest.mark.torch
def test_the_commands_of_the_teams_readme_pass_as_they_are_written(team):
    lines = Path("README.md").read_text().split("```")[1].splitlines()[1:]
    assert [team(line).returncode for line in lines] == [0, 0]
    assert statuses_by("reports/monday") == {"GatedUnit": "pass"}


def by_name(lines):
    wanted = (Requirement(line) for line in lines if line and not line.startswith(("#", "-")))
    return [(canonicalize_name(each.name), each.specifier) for each in wanted]


def test_the_noxfile_asks_for_what_the_package_does():
    header = (ROOT / "noxfile.py").read_text().split("# ///")[1].removeprefix(" script")
    inline = dict(by_name(tomllib.loads(header.replace("\n#", "\n"))["dependencies"]))
    declared = dict(by_name(PROJECT["dependencies"]))

    assert inline.keys() == declared.keys()
    assert [name for name, bounds in inline.items() if bounds and bounds != declared[name]] == []


@pytest.mark.parametrize(
    ("file", "declared"),
    [
        ("tool.txt", PROJECT["dependencies"]),
        ("dev.txt", [each for extra in PROJECT["optional-dependencies"].values() for each in extra]),
    ],
    ids=["tool", "extras"],
)
def test_every_dependency_is_pinned_within_its_bounds(file, declared):
    pins = by_name((ROOT / "requirements" / file).read_text().splitlines())
    for name, bounds in by_name(declared):
        versions = [pin.version for pinned, specifier in pins if pinned == name for pin in specifier]
        assert versions and all(version in bounds for version in versions), name


def test_the_pins_are_exactly_what_the_package_installs(from_wheel):
    listed = json.loads(run(sys.executable, "-m", "uv", "pip", "list", "-p", from_wheel, "--format", "json"))
    installed = {canonicalize_name(each["name"]) for each in listed} - {"inductor-rig"}
    lines = (ROOT / "requirements/tool.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]

    assert installed == {
        canonicalize_name(pin.name) for pin in pins if not pin.marker or pin.marker.evaluate()
    }
