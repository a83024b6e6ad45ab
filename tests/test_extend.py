"""The public import. tests/test_package.py tries it from the wheel, through Invoke and Nox."""

import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import invoke
import nox.registry
import pytest

from inductor_rig import extend
from inductor_rig.cli import program
from inductor_rig.extend import InputError, call, invoke_tasks, nox_sessions
from support.actions_runner import commands_in, outputs_in
from support.nights import written
from support.reported import result, stored


def sign_off(
    run: Annotated[Path, "The night."],
    also: list[Path] | None = None,
    floor: Annotated[int, "How many must pass."] = 1,
    ratio=1.5,
    *,
    quiet: bool = False,
) -> None:
    """Sign a night off."""
    print(repr([run, also, floor, ratio, quiet]))


@invoke.task
def plain(context, what=""):
    print(f"plain {what}")


@pytest.fixture
def own(task, monkeypatch):
    """Runs a command line on our tasks and those of some functions."""
    monkeypatch.setattr(extend, "program", invoke.Program())

    def run(line, *functions):
        tasks = invoke_tasks(sign_off, plain, *functions)
        with monkeypatch.context() as patch:
            patch.setattr(program.main, "__defaults__", (None, "", tasks))
            patch.setattr(extend, "main", lambda words: program.main(words, "", program.namespace))
            return task(*(word.strip("'") for word in line.split()))

    return run


@pytest.fixture
def red():
    return stored(Path("red"), [result("Bert"), result("T5", "crashed", "##[error]x")]).path


def test_the_public_names_are_these():
    assert extend.__all__ == ["InputError", "call", "invoke_tasks", "nox_sessions"]


def test_parameters_become_options_with_their_types_defaults_and_help(own):
    assert own("sign-off --run a").out == f"{[Path('a'), None, 1, 1.5, False]}\n"
    given = own("sign-off --run a --also bc --also d --floor 0 --ratio=-2 --quiet").out
    assert given == f"{[Path('a'), [Path('bc'), Path('d')], 0, -2.0, True]}\n"
    shown = " ".join(own("sign-off --help").out.split())
    assert shown.startswith("Sign a night off. Usage:")
    assert "--run VALUE The night. Required." in shown and "How many must pass. Default: 1." in shown


@pytest.mark.parametrize(
    "line",
    [
        "sign-off",
        "sign-off --run",
        "sign-off --run ''",
        "sign-off --run --quiet",
        "sign-off --run a --also",
        "sign-off --run a --also ''",
        "sign-off --run a --floor=",
        "sign-off --run a --floor 1.5",
        "sign-off --run a --ratio nan",
        "--dry sign-off --run a",
        "plain --what gate sign-off --run a --also",
    ],
)
def test_a_missing_or_wrong_value_exits_2_before_the_function_runs(own, line):
    done = own(line)
    assert (done.code, done.out, done.err.startswith("error: ")) == (2, "", True)


def test_a_task_of_invokes_own_keeps_its_words(own):
    assert own("plain --what gate --echo").out == "plain gate\n"


def test_a_red_verdict_ends_the_command_unless_it_is_asked_for(own, red):
    def strict():
        call("gate", "--run", red)
        print("went on")

    def lenient():
        night = call("gate", "--run", red, "--json", check=False)
        print(night.exit_code, night.json["verdict"], call("gate", "--run", red, "--min-pass", 1).exit_code)
        return night.exit_code

    done = own("strict", strict)
    assert (done.code, "FAILED" in done.out, "went on" in done.out) == (4, True, False)
    done = own("lenient", lenient)
    assert (done.code, done.out.endswith("4 failed 0\n"), "{" in done.out) == (4, True, False)


def test_a_red_verdict_that_ends_the_command_still_shows_its_json(own, red):
    done = own("strict", named("strict", lambda: call("gate", "--run", red, "--json")))
    assert (done.code, json.loads(done.out)["verdict"]) == (4, "failed")


@pytest.mark.parametrize("words", [("--run", None), ("--run", ""), ("--run",), ("--run", "gone")])
def test_a_call_with_bad_input_exits_2_even_unchecked_and_never_takes_the_latest_run(own, words):
    stored(Path("reports/latest"), [result("Bert")])
    assert own("mine", named("mine", lambda: call("gate", *words, check=False))).code == 2


def named(name, function):
    function.__name__ = name
    return function


def test_a_function_may_refuse_its_input_and_take_the_name_of_our_task(own, red):
    def gate(run: Path):
        if run != red:
            raise InputError("Not that one.", "Give the red one.")
        call("gate", "--run", run, "--min-pass", 1)

    assert own(f"gate --run {red}", gate).code == 0
    done = own("gate --run other", gate)
    assert (done.code, done.err) == (2, "error: Not that one.\nGive the red one.\n")


@pytest.mark.parametrize("returned", [False, True, 256, "failed", {"verdict": "failed"}])
def test_what_is_no_exit_code_is_never_taken_for_one(own, returned):
    with pytest.raises(TypeError, match="not an exit code"):
        own("mine", named("mine", lambda: returned))


@pytest.mark.parametrize("function", [lambda on=True: 0, lambda *words: 0, lambda table={}: 0])
def test_a_parameter_that_cannot_be_an_option_is_named(own, function):
    with pytest.raises(TypeError, match="cannot be an option"):
        own("--list", function)


def test_our_task_called_from_python_takes_a_path_whole_and_refuses_what_it_lacks(task, red):
    cases = [({"run": str(red)}, 4), ({"run": red}, 4), ({"run": ""}, 2), ({"runs": [str(red)]}, 2)]
    stored(Path("reports/latest"), [result("Bert")])
    for options, code in cases:
        with pytest.raises(SystemExit) as stop:
            program.namespace["gate"](invoke.Context(), **options)
        assert stop.value.code == code


def test_the_team_may_give_workflow_commands_and_its_jobs_may_not(own, red, monkeypatch):
    def mine():
        print("::group::Gate")
        call("gate", "--run", red, check=False)
        print("::endgroup::")

    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert [each.name for each in commands_in(own("mine", mine).out)] == ["group", "endgroup"]


def test_a_session_runs_where_nox_was_called_and_takes_the_place_of_ours(task, red, monkeypatch):
    def nightly(run: Path):
        call("gate", "--run", run)

    monkeypatch.setattr(nox.registry, "_REGISTRY", {})
    nox_sessions(nightly)
    sessions, here = nox.registry.get(), Path.cwd()
    monkeypatch.chdir("/")
    with pytest.raises(SystemExit) as stop:
        sessions["nightly"](SimpleNamespace(invoked_from=here, posargs=["--run", "red"]))
    assert (stop.value.code, "inductor_accuracy" in sessions) == (4, True)


@pytest.mark.parametrize(
    ("runs", "ending", "verdict", "named"),
    [
        ("green", 0, "passed", "green"),
        ("red,green", 0, "failed", "red"),
        ("red", 4, "failed", "red"),
        ("green", 4, "failed", ""),
        ("green", 1, "incomplete", ""),
        ("green", SystemExit("No."), "incomplete", ""),
        ("green", KeyError(), "incomplete", ""),
        ("green,--json", 0, "incomplete", ""),
    ],
)
def test_the_steps_outputs_pass_only_if_the_task_and_each_of_its_calls_did(
    own, red, monkeypatch, tmp_path, runs, ending, verdict, named
):
    monkeypatch.setenv("GITHUB_OUTPUT", str(written("outputs", "")))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    stored(Path("green"), [result("Bert")])

    def night():
        for run in runs.split(","):
            call("gate", "--run", run, check=False)
        # The runner may kill the step at any moment.
        assert outputs_in("outputs") == {}
        if isinstance(ending, BaseException):
            raise ending
        return ending

    with suppress(KeyError):
        own("night", night)

    outputs = outputs_in("outputs")
    assert (outputs["verdict"], Path(outputs.get("run", "")).name) == (verdict, named)


def test_a_call_from_a_task_whose_end_we_do_not_see_sets_only_a_red_verdict(red, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_OUTPUT", str(written("outputs", "")))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    call("gate", "--run", red, check=False)
    call("gate", "--run", red, "--min-pass", 1)
    assert outputs_in("outputs")["verdict"] == "failed"
