import json
import shlex
import subprocess
import sys
from pathlib import Path

import invoke
import pytest
from invoke.parser import Parser, ParserContext

from inductor_rig.cli import examples
from inductor_rig.cli.program import main, namespace
from inductor_rig.cli.usage import check_usage
from support.nights import ACCURACY, accuracy_csv, run, stored

ROOT = Path(__file__).parents[2]


@pytest.fixture
def call(capsys, monkeypatch):
    """Run a command in this process, and give its exit code, output and errors."""
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(line):
        try:
            main(line.split())
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return call


@pytest.fixture
def ours():
    return stored(run(Bert="pass", Bart="OOM", T5="pass"))


@pytest.mark.parametrize(
    "line",
    [
        "gate --run --min-pass 1",
        "gate --run --min-pass=1",
        "gate --min-pass 1 --run",
        "gate --run a --run",
        "gate --run=",
        "gate --min-pass --json",
        "gate --modes",
        "accept --reason --dry",
        "accuracy --dry-run --set",
        "accuracy --dry-run --harness-args --json",
        "stacks gate --run",
    ],
)
def test_a_missing_value_exits_2_before_any_task_runs(call, line):
    code, out, error = call(line)
    assert (code, out) == (2, "") and ("needs a value" in error or "Give a value" in error)


@pytest.mark.parametrize(
    ("line", "message"),
    [("gate --min-pas 1", "Did you mean --min-pass"), ("accuracy --plan smoke --plan nightly", "twice")],
)
def test_other_usage_errors_keep_their_documented_code(call, line, message):
    code, _, error = call(line)
    assert code == 1 and message in error


def test_a_value_may_be_a_tasks_name_or_start_with_dashes(call, ours):
    assert call(f"accept --run {ours} --reason nightly --link --x --dry-run")[0] == 0


def assert_opens_with(out, purpose, command):
    first, second, *_ = out.split("\n\n")
    assert " ".join(first.split()).startswith(purpose) and second.startswith(f"Examples:\n  {command}")
    assert max(map(len, out.splitlines())) <= 100


@pytest.mark.parametrize("name", namespace.task_names)
def test_help_shows_every_option_and_which_take_values(call, name):
    code, out, _ = call(f"{name} --help")
    assert code == 0 and call(f"--help {name}")[1] == out
    assert_opens_with(out, namespace[name].__doc__, f"inductor-rig {name} ")
    options = namespace[name].options
    for option in options:
        spelled = "\n  " + ", ".join(option.spellings(options))
        assert spelled in out and (f"{spelled} VALUE" in out) != option.is_switch
    for noun in ("dtype", "mode", "model", "suite"):
        assert (f"--{noun}" in namespace[name].flags) == (f"--{noun}s" in namespace[name].flags)


def test_invoke_and_nox_behave_as_the_script_does():
    def start(*words):
        return subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)

    invoke = ("invoke", "-r", ROOT)
    nox = ("nox", "-f", ROOT / "noxfile.py", "-s", "inductor_accuracy", "--")
    for words in (*invoke, "gate", "--run", "--min-pass", "1"), (*nox, "--model"):
        done = start(*words)
        assert done.returncode == 2 and "needs a value" in done.stderr
    assert "\nGates:\n" in start(*invoke, "--help", "accuracy").stdout
    assert "\nExamples:\n  nox -s inductor_accuracy -- --suite " in start(*nox, "--help").stdout
    assert "Did you mean accuracy?" in start(*invoke, "acuracy").stderr


def test_accept_takes_repeated_names_and_globs_and_an_exact_name_wins(call):
    folder = stored(run(**dict.fromkeys(["Bert", "Bart", "T5", "t[1,2]", "t1"], "pass")))

    def changed(words):
        [table] = json.loads(call(f"accept --run {folder} --dry-run --json {words}")[1])["tables"]
        return table["changed"]

    assert changed("--model B* --models T5,Bert") == ["Bart", "Bert", "T5"]
    assert changed("--models t[1,2]") == ["t[1,2]"]
    assert changed("--models t[1-9]") == ["t1"]
    assert call(f"accept --run {folder} --models X*")[0] == 2


@pytest.mark.parametrize(
    "line",
    [
        "gate --min-pass 2 --run {run}",
        "summary --run {run}",
        "accept --run {run}",
        "compare --base {run} --head {run}",
        "trend --history {run.parent}",
        "publish --format archive --to elsewhere --dry-run --run {run}",
    ],
)
def test_a_label_that_had_no_effect_is_noted(call, ours, line):
    line = line.format(run=ours) + " --modes training --device cuda"
    code, out, _ = call(f"{line} --json")
    noted = [note.split(" had no effect")[0] for note in json.loads(out)["notes"] if "no effect" in note]
    assert (code, noted) == (0, ["--mode training", "--device cuda"])
    assert "--mode training had no effect" in "".join(call(line)[1:])


def test_a_label_that_a_run_or_its_baseline_used_is_not_noted(call, ours):
    accuracy_csv(Path("outside"), ACCURACY.stem.replace(f"_{ACCURACY.dtype}", ""), Bert="pass")
    for words in ("--run outside", f"--run {ours} --baseline outside"):
        _, out, _ = call(f"summary {words} --mode training --dtype {ACCURACY.dtype} --json")
        [note] = json.loads(out)["notes"]
        assert note.startswith("--mode training had no effect")


def test_models_and_skip_repeat_and_tls_alone_is_noted(call):
    code, out, error = call(
        "accuracy --gpus none --dry-run --json --plan nightly --dtype float32 --mode inference --tls nowhere"
        " --model BertForMaskedLM --models T5Small,AlbertForMaskedLM,DistillGPT2"
        " --skip T5Small --skip DistillGPT2"
    )
    assert code == 0 and "--tls has no effect without --cluster" in error
    jobs = sorted((job["model"], job["dtype"], job["mode"]) for job in json.loads(out)["jobs"])
    assert jobs == [(model, "float32", "inference") for model in ("AlbertForMaskedLM", "BertForMaskedLM")]


def test_a_harness_may_be_given_an_option_that_we_have_too(call):
    code, _, error = call("accuracy --harness-args --timeout=5 --help")
    assert (code, error) == (0, "")


@pytest.mark.parametrize(
    ("given", "note"),
    [
        (("--run", "c"), "--run has no effect without --component"),
        (("--component", "no such", "--variant", "dynamic"), "--variant has no effect"),
    ],
)
def test_a_search_notes_the_options_that_it_cannot_use(task, given, note):
    assert note in task("bisect", "--good", "a", "--bad", "b", *given).out


@pytest.mark.parametrize("line", ["accuracy mine.py", "perf --modes inference mine.py --freezing"])
def test_a_file_without_suite_is_told_the_option(call, line):
    code, _, errors = call(line)
    assert code == 2 and "mine.py is given without --suite" in errors and "--suite mine.py" in errors


@pytest.mark.parametrize("words", ["", "--help"])
def test_the_programs_help_opens_with_its_purpose_and_examples(call, words):
    code, out, _ = call(words)
    assert_opens_with(out, "Check that PyTorch's Inductor and Triton", "inductor-rig accuracy")
    assert code == 0 and "--pty" not in out and all(f"\n  {name} " in out for name in namespace.task_names)


@pytest.mark.parametrize(
    "example",
    [*examples.OF_THE_PROGRAM, *(f"{name} {each}" for name, own in examples.BY_TASK.items() for each in own)],
)
def test_every_example_is_understood(example):
    name, *words = shlex.split(example)
    task = namespace[name]
    [parsed] = Parser([ParserContext(name, args=task.get_arguments())]).parse_argv([name, *words])
    values = {option.flag: option.parsed(parsed.as_kwargs[option.name]) for option in task.options}
    assert all(values[task.flags[word].flag] is not None for word in words if word.startswith("-"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("acuracy", "Did you mean accuracy?"),
        ("--help acuracy", "Did you mean accuracy?"),
        ("unit_tests --suite x", "Did you mean unit-tests?"),
        ("xyzzy", "`inductor-rig --help` says what each task does"),
        ("--suite x accuracy", "--suite comes before any task"),
        ("gate .", "Write `gate --run .`"),
        ("unit-tests .", "Write `unit-tests --suite .`"),
        ("accuracy --models Bert T5", "'T5' belongs to no option of accuracy"),
    ],
)
def test_a_word_that_is_not_understood_gets_a_suggestion(call, line, message):
    code, _, errors = call(line)
    assert code == 1 and message in errors


def test_a_task_of_ones_own_keeps_its_words(capsys, monkeypatch):
    @invoke.task(aliases=["hi"])
    def greet(context, name):
        print(name)

    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    program = invoke.Program(namespace=invoke.Collection(greet, *namespace.tasks.values()))
    check_usage(program)
    program.run(["invoke", "hi", "there"])
    assert capsys.readouterr().out == "there\n"
