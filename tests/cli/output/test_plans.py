import json
from pathlib import Path

from inductor_rig.worker.details.protocol import Details
from support.packages import offer_stand_in_torch, stack_file

HIDDEN_MODELS = """
import torch
for name in ("First", "Second"):
    globals()[name] = type(name, (torch.nn.Module,), {"get_example_inputs": lambda self: ()})
"""


def test_a_shipped_suite_is_listed_without_a_stack(task):
    listed = task("accuracy", "--gpus", "none", "--suite", "huggingface", "--list-jobs")
    names = listed.out.splitlines()
    assert (listed.code, len(names), len(set(names))) == (0, 45, 45) and "BertForMaskedLM" in names
    assert not Path("reports").exists()


def test_a_dry_run_asks_a_stack_that_is_built_and_a_listing_builds_it(task, monkeypatch, tmp_path):
    offer_stand_in_torch(monkeypatch, tmp_path)
    stack_file('[components.torch]\nversion = "2.13.0"')
    Path("ours.py").write_text(HIDDEN_MODELS)
    asked = []

    def ask_stack(target, *_):
        asked.append(target.environment.python)
        return Details(names=["First", "Second"])

    # The stand-in for torch cannot import a model.
    monkeypatch.setattr("inductor_rig.suites.models.files.ask_stack", ask_stack)
    options = ("accuracy", "--stack", "mine", "--gpus", "none", "--suite", "ours.py")

    assert "it is not built yet" in task(*options, "--dry-run").out and not asked
    assert task(*options, "--list-jobs").out == "First\nSecond\n" and asked[0].exists()
    jobs = json.loads(task(*options, "--dry-run", "--json").out)["jobs"]
    assert {job["model"] for job in jobs} == {"First", "Second"}
