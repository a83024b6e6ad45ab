from inductor_rig.results.rules import Rules
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.pr.directives import directives_in
from inductor_rig.workflows.pr.selection import unused


def subjects(body, *given, **rules):
    selection = Selection(scenarios=("accuracy",), rules=Rules(**rules))
    return [note.partition(" ha")[0] for note in unused(directives_in(body), selection, given)]


def test_what_the_body_leaves_without_effect_is_noted():
    assert subjects("RUN_INDUCTOR: ALL", "scenarios", "models", "audit") == []
    assert subjects("RUN_INDUCTOR: timm_models", "models", min_speedup=1.1) == [
        "The plan's gates",
        "--models",
    ]
    assert subjects("RUN_TORCHBENCH: resnet50", "scenarios", "dtypes", "batch_size") == ["--batch-size"]
