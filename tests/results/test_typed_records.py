"""Settings and details are fields: parsed once, stored as they were, and never read by a key."""

import ast
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.locations import WORKER
from inductor_rig.results.journal import MANIFEST, RESULTS, read_run
from inductor_rig.results.records import Job, Outcome, Result
from inductor_rig.results.settings import BY_HARNESS, ModelRecipe, ModelSettings
from inductor_rig.results.stored_plans import settings_from
from inductor_rig.suites.registry import HARNESSES
from inductor_rig.worker.protocol import to_json
from support import nights

ROOT = Path(__file__).parents[2]
JOB = Job(
    nights.ACCURACY, "m", ModelSettings(recipe=ModelRecipe(source="file", path="/m.py", class_name="m"))
)
COMMON = {"requirements": ["a"], "timeout": 5.0, "variables": {"A": "1"}}
COOL = {"cool_down": {"celsius": 60.0, "seconds": 10.0}}
OPTIONS = {"shapes": "static", "cudagraphs": True, "freezing": False, "backend": "inductor", "audit": "on"}
DEMAND = {"seconds": 1.5, "memory": 1, "card_memory": 2, "kept_card_memory": 3}
STORED_BY_0_2_0 = {
    "builtin": {
        **OPTIONS,
        "compile_mode": "default",
        "recipe": {"source": "llm", "class": "Llama", "length": 64, "batch": 1, "phase": ""},
        "demand": DEMAND,
    },
    "upstream": {"harness_dir": None, "torchbench": "", "arguments": ["-d"], "mode_variables": {}},
    "userbenchmark": {"demand": DEMAND},
    "kernels": {**COOL, "path": None, "file": "operators.py", "class": "Softmax"},
    "tritonbench": {**COOL, "harness_dir": "/t", "arguments": ["--op", "a"]},
    "helion": {**COOL, "harness_dir": None, "arguments": [], "providers": {"a": "b"}},
    "pytest_benchmarks": {"folder": "/b", "arguments": ["test_a.py"]},
    "reproducer": {"script": "/r.py", "digest": "ab"},
    "of_a_later_release": {"anything": [1, {"a": None}]},
}


@pytest.mark.parametrize("harness", STORED_BY_0_2_0)
def test_settings_are_stored_as_they_were_read(harness):
    stored = {"harness": harness, **COMMON, **STORED_BY_0_2_0[harness]}
    assert to_json(settings_from(stored)) == stored


def test_every_harness_has_typed_settings():
    assert HARNESSES.keys() - {"simulated"} <= BY_HARNESS.keys()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cudagraphs"', '"cudagraph"', "'cudagraph' is not known (is it cudagraphs?)"),
        ('"timeout"', '"time_out"', "'time_out' is not known (is it timeout?)"),
        ('"cudagraphs": true', '"cudagraphs": "some"', 'cudagraphs cannot be "some"'),
        ('"source": "file",', "", "source is missing"),
    ],
)
def test_a_misspelt_or_mistyped_setting_is_an_error(old, new, message):
    folder = nights.stored(nights.run(Result(JOB, "pass")))
    (folder / MANIFEST).write_text((folder / MANIFEST).read_text().replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)):
        read_run(folder)


@pytest.mark.parametrize(
    ("runner", "known"),
    [
        ("accuracy", "recipe"),
        ("kernels", "celsius"),
        ("tritonbench", "celsius"),
        ("inventory", "models_in"),
        ("script", "arguments"),
        ("reproducer", "arguments"),
        ("pytest_benchmarks", "arguments"),
    ],
)
def test_a_job_that_is_started_by_hand_refuses_a_misspelt_setting(runner, known):
    parameters = {known: {}, "cudagraph": False}
    request = json.dumps({"runner": runner, "parameters": parameters, "device": "cpu"})
    done = subprocess.run([sys.executable, WORKER, "job", request], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "infra_error: the job has no setting called cudagraph\n")


def test_a_detail_that_is_not_known_is_kept():
    folder = nights.stored(nights.run(m=10))
    stored = json.loads((folder / RESULTS).read_text())
    stored["details"]["watts"] = {"peak": 300}
    (folder / RESULTS).write_text(json.dumps(stored) + "\n")
    assert to_json(read_run(folder).results[0].details) == {"batch_size": 4, "watts": {"peak": 300}}


@pytest.mark.parametrize(
    ("status", "reason", "symptom"),
    [
        ("fail_accuracy", "output does not share memory with input 0, and in eager it does", "aliasing"),
        ("fail_accuracy", "output has 50.0 times eager's error; the limit is 3", ""),
        ("fail_to_run", "LoweringException: no such operator", "LoweringException"),
        ("fail_to_run", "the model was compiled again while it was being timed", ""),
    ],
)
def test_an_earlier_release_s_failure_gets_its_symptom(status, reason, symptom):
    [result] = read_run(nights.stored(nights.run(Result(JOB, status, reason)))).results
    assert result.details.symptom == symptom


@pytest.mark.parametrize(
    ("statuses", "counted"),
    [
        (["pass_due_to_skip", "fail_accuracy", "crashed"], "fail_accuracy"),
        (["pass", "pass_due_to_skip", "pass"], "pass_due_to_skip"),
        (["infra_error", "pass"], "pass"),
    ],
)
def test_no_attempt_hides_a_worse_one(statuses, counted):
    attempts = tuple(replace(Result(JOB, ""), status=status) for status in statuses)
    assert Outcome(JOB, attempts).result.status == counted


RECORDS = ("settings", "details", "job.parameters", "launch.parameters", "request.parameters", "recipe")
# These have settings of another kind under the plain name: a GPU's clocks, git's, uv's and torch's.
OTHER_SETTINGS = ("devices/clocks.py", "source/git.py", "install/index_config.py", "files/snippets.py")


def reads_by_key(source, records=RECORDS):
    """The lines that look into one of the records as into a dictionary."""

    def is_record(node):
        match node:
            case ast.Call(func=ast.Name(id="to_json" | "asdict" | "dict" | "vars"), args=[inner]):
                return is_record(inner)
            case ast.Attribute(value=inner, attr="other" | "row" | "__dict__"):
                return is_record(inner)
        name = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        return any(re.search(rf"(^|[._]){record}$", name) for record in records)

    def is_text(node):
        return isinstance(node, ast.Constant) and isinstance(node.value, str)

    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Subscript(value=record, slice=key) if not isinstance(key, ast.Slice):
                pass
            case ast.Attribute(value=record, attr="get" | "pop" | "setdefault" | "keys" | "items"):
                pass
            case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[record]) if is_text(key):
                pass
            case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[record, *_]):
                pass
            case _:
                continue
        if is_record(record):
            yield node.lineno


@pytest.mark.parametrize(
    "read",
    [
        'a.details["x"]',
        'b.settings.get("x")',
        'settings["x"]',
        'job_settings.pop("x")',
        '"x" not in details',
        'getattr(c.details, "x")',
        'd.details.other["x"]',
        'to_json(result.details)["x"]',
        'vars(job.settings).get("x")',
        'self._job.parameters["x"]',
        '"x" in recipe',
        'job.settings.recipe.row["x"]',
    ],
)
def test_a_read_by_a_key_is_noticed(read):
    assert list(reads_by_key(read)) == [1]


def test_no_settings_or_details_are_read_by_a_key():
    found = []
    for path in (*ROOT.glob("src/**/*.py"), *ROOT.glob("scripts/*.py")):
        records = ("job.settings", *RECORDS[1:]) if str(path).endswith(OTHER_SETTINGS) else RECORDS
        found += [f"{path}:{line}" for line in reads_by_key(path.read_text(), records)]
    assert not found
    by_key = re.compile(r"\.(settings|details)(\[|\.get\b)|\bin [\w.]*\.(settings|details)\b")
    assert not [path for path in ROOT.glob("src/**/*.html") if by_key.search(path.read_text())]
