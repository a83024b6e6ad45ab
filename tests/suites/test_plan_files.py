from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.rules import Rules
from inductor_rig.suites import plans
from inductor_rig.suites.plan_files import stack_of

BASE = """
[base]
suites = ["huggingface"]
models = ["T5Small", "DistillGPT2"]
skip = "DistillGPT2"
dtypes = ["float32", "float16"]
timeout = 600

[base.gates.cuda]
min_pass = { training = 40, float32.inference = 41, float16 = "50%" }
count_skips = true
"""


def selected(text, name="p", device="cuda"):
    Path("plans.toml").write_text(text)
    return replace(plans.select(name, device, {"scenarios": ("accuracy", "performance")}), plan="")


def test_a_plan_that_extends_is_the_same_as_its_whole_copy():
    heir = """
        [middle]
        extends = "base"
        dtypes = ["bfloat16"]
        gates.cuda.min_pass = { "float32.inference" = 1, inference = 2 }
        [p]
        extends = "middle"
        models = ["BertForMaskedLM", "..."]
        skip = ["...", "T5Small"]
        gates.cuda.count_skips = false
    """
    copy = """
        [p]
        suites = ["huggingface"]
        models = ["BertForMaskedLM", "T5Small", "DistillGPT2"]
        skip = ["DistillGPT2", "T5Small"]
        dtypes = ["bfloat16"]
        timeout = 600
        gates.cuda.min_pass = { training = 40, float32.inference = 1, float16 = "50%", inference = 2 }
    """
    assert selected(BASE + heir) == selected(copy)


def test_one_floor_replaces_all_of_the_parents_and_an_empty_list_gives_the_default():
    heir = selected(BASE + '[p]\nextends = "base"\nmodels = []\ngates.cuda.min_pass = "100%"')
    assert (heir.models, heir.rules.min_pass) == ((), {"": "100%"})


def test_a_plan_extends_the_shipped_one_that_it_hides():
    shipped = selected("", "smoke")
    text = '[smoke]\nextends = "smoke"\ntimeout = 5\n[p]\nextends = "smoke"'
    assert selected(text, "smoke") == selected(text) == replace(shipped, timeout=5)
    selected('[p]\nextends = "helion"')
    assert stack_of("p") == "helion"


def test_other_suites_leave_the_parents_names_and_counts_behind():
    other = selected(BASE + '[p]\nextends = "base"\nsuites = "timm_models"')
    assert (other.models, other.skip) == ((), ())
    assert other.rules == Rules(min_pass={"float16": "50%"}, count_skips=True)
    assert selected(BASE + '[p]\nextends = "base"\nsuites = "huggingface"') == selected(BASE, "base")


@pytest.mark.parametrize("reference", ["../shared/plans.toml:p", "../shared/plans.toml"])
def test_paths_stay_relative_to_the_file_that_wrote_them(reference, monkeypatch):
    shared, team = Path("shared").resolve(), Path("team").resolve()
    for folder in (shared, team):
        folder.mkdir()
    (shared / "plans.toml").write_text("""
        [root]
        suites = ["models.py"]
        stack = "envs/ours.toml"
        corpus = "kernels"
        gates.cuda.baseline = "expected"
        [p]
        extends = "root"
    """)
    monkeypatch.chdir(team)

    heir = selected(f'[p]\nextends = "{reference}"\nsuites = ["...", "models.py"]\ngates.cuda.history = "h"')

    assert heir.suites == (f"{shared}/models.py", f"{team}/models.py")
    assert (heir.rules.baseline, heir.rules.history) == (f"{shared}/expected", f"{team}/h")
    assert (heir.corpus, stack_of("p")) == (f"{shared}/kernels", f"{shared}/envs/ours.toml")


def test_an_inherited_harness_says_which_suites_are_paths():
    assert selected('[p]\nextends = "unit-tests"\nsuites = "tests"').suites == (str(Path("tests").resolve()),)


def test_a_matrix_takes_another_row():
    rows = selected("", "triton-bump").matrix
    heir = selected('[p]\nextends = "triton-bump"\nmatrix = ["...", { modes = "training" }]')
    assert (heir.matrix[:-1], heir.matrix[-1]["modes"]) == (rows, ("training",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[p]\nextends = "smok"', "Did you mean smoke"),
        ('[p]\nextend = "smoke"', "Did you mean extends"),
        ('[p]\nextends = "p"', "Unknown plan to extend 'p'"),
        ('[p]\nextends = "q"\n[q]\nextends = "p"', r"cycle: \S+:p extends \S+:q extends \S+:p\."),
        ('[p]\nextends = "./plans.toml"', "cycle"),
        ('[p]\nextends = "gone/plans.toml:p"', "gone/plans.toml, which is not a file"),
        ('[p]\nextends = "./plans.toml:q"', "Unknown plan of .*plans.toml 'q'"),
        ('[p]\nextends = ["smoke", "nightly"]', "one name or path"),
        ('[p]\nextends = ""', "one name or path"),
        ('[p]\nextends = "q"\nmodes = "training"\n[q]\nmodes = "train"', "plan q: Unknown mode"),
        ('[p]\nextends = "nightly"\nmodels = ["...", "T5Small"]', "inherits no list"),
        ('[p]\nextends = "smoke"\nmodels = ["...", "..."]', "more than once"),
        ('[p]\nextends = "smoke"\nsuites = ["...", "mine.py"]', "leaves the new ones out"),
        ('[p]\nextends = "dashboard"\ndtypes = "float32"', "each row of the inherited matrix"),
        ("".join(f'[{"p" * n}]\nextends = "{"p" * (n + 1)}"\n' for n in range(1, 99)), "limit of 32 levels"),
        ('[p]\ntimeout = "0"', "a number above 0"),
        ('[p]\nbatch_size = "1,000"', "a whole number above 0"),
        ('format = "2"\n[p]', "Upgrade"),
        ('format = "one"\n[p]', "Write format = 1"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_names_the_file_and_the_remedy(text, message):
    with pytest.raises(InputError, match=message) as raised:
        selected(text)
    assert "plans.toml" in str(raised.value)


def test_numbers_and_switches_in_quotes_read_like_the_clean_file():
    text = """
        format = <1>
        [p]
        timeout = <600>
        batch_size = <2>
        budget = <90>
        keyword = "7"
        matrix = [{ freezing = <true> }]
        gates.xpu.min_pass = <3>
        [p.gates.cuda]
        min_pass = { training = <3>, inference = "99%" }
        min_speedup = <1.1>
        count_skips = <true>
        since = "20260101"
    """
    clean, quoted = (text.replace("<", quote).replace(">", quote) for quote in ("", '"'))
    for device in ("cuda", "xpu"):
        assert selected(quoted, device=device) == selected(clean, device=device)
    read = selected(quoted)
    assert (read.timeout, read.keyword, read.rules.since) == (600, "7", "20260101")
