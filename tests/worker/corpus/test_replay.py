"""Recording and replaying with real Inductor and real Triton, whose interpreter stands in for a GPU."""

import json
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from inductor_rig.results.rules import Rules
from inductor_rig.suites import plans
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.registry import launch_for
from inductor_rig.worker.corpus.protocol import Corpus, digest_of
from support.kernels import ENVIRONMENT, GPU
from support.runs import MODELS, results_by
from support.tool import run_tool

SUITE = ("--suite", MODELS / "triton_kernels.py", "--dtypes", "float32", "--modes", "inference")
INTERPRETED = (*SUITE, "--env", "TRITON_INTERPRET=1", "--jobs", "1")
TOTALS = "triton_per_fused_add_neg_sum"
STORE = "tl.store(out_ptr1 + (x0), "


@pytest.fixture(scope="session")
def stack_python(cpu_stack_with):
    return cpu_stack_with("bench", "triton_interpreter")


@pytest.fixture(scope="module")
def recorded(stack_python, torch_home, tmp_path_factory):
    """A folder with a run and the corpus that it has recorded."""
    folder = tmp_path_factory.mktemp("recorded")
    stack = ("--python", stack_python, "--gpus", "none")
    variables = {"INDUCTOR_RIG_HOME": str(torch_home), "INDUCTOR_RIG_LEASES": str(folder / "leases")}
    done = run_tool(
        ["accuracy", *stack, *INTERPRETED, "--record", "corpus", "--out", "run"], variables, folder
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture
def corpus(recorded):
    """A copy of it, as on another host."""
    return Corpus(Path(shutil.copytree(recorded / "corpus", "corpus")))


def plant(corpus, name, old, new, into=TOTALS):
    """Add a copy of a kernel with a change in its source."""
    with corpus.changing() as index:
        kernel = next(kernel for kernel in index.kernels.values() if kernel.name.startswith(into))
        record = json.loads(corpus.read(kernel.records["0"]))
        [call] = record["calls"]
        assert old in call["source"]
        call["source"], record["keys"] = call["source"].replace(old, new), [name]
        content = json.dumps(record).encode()
        corpus.add({digest_of(content): zlib.compress(content)}, index)
        planted = {"name": "planted", "records": {"0": digest_of(content)}}
        index.kernels[name] = type(kernel)(**vars(kernel) | planted)


def test_each_kernel_is_recorded_once_with_its_origin_and_large_inputs_are_sampled(recorded, corpus):
    index = corpus.whole_index()
    recordings = [result.details.recording for result in results_by(recorded / "run").values()]
    assert sum(recording.added for recording in recordings) == len(index.kernels) >= 8
    assert all(recording.seconds > 0 for recording in recordings)
    [totals] = (kernel for kernel in index.kernels.values() if kernel.name == TOTALS)
    assert (totals.operators, totals.launches) == (["add", "neg", "sum"], {"RowTotals float32 inference": 2})
    assert max(index.objects.values()) < 1.1e6 < max(kernel.memory for kernel in index.kernels.values())


def test_right_kernels_pass_under_every_config_and_an_exempt_one_does_not(on_torch, corpus):
    done = on_torch("replay", "--corpus", "corpus", "--jobs", "1", "--out", "run")
    assert done.returncode == 0, done.stdout
    results = results_by("run")
    assert len(results) == len(corpus.index().kernels)
    [exempt] = (result for result in results.values() if result.status != "pass")
    assert exempt.status == "exempt"
    assert "eager cannot repeat its as_strided" in exempt.reason


def test_each_kind_of_fault_is_named_with_its_config(on_torch, task, corpus):
    plant(corpus, "value", STORE, f"{STORE}(1.0 if XBLOCK == 1 else 1.25) * ")
    plant(corpus, "outside", STORE, f"tl.store(out_ptr1 + x0 + 6, 0.0, xmask)\n    {STORE}")
    plant(corpus, "unwritten", STORE, f"xmask = xmask & (xindex > 0)\n    {STORE}")
    plant(corpus, "read", STORE, f"tmp6 = tl.load(in_ptr1 + x0 + 900, xmask)\n    {STORE}tmp6, xmask) #")
    plant(corpus, "libdevice", STORE, f"{STORE}libdevice.exp(0.0) * ")
    plant(corpus, "helper", STORE, f"triton_helpers.from_the_future(x0)\n    {STORE}")
    options = ("--corpus", "corpus", "--jobs", "1")

    done = on_torch("replay", *options, "--models", "planted_*", "--out", "all")

    found = {name: f"{result.status}: {result.reason}" for name, result in results_by("all").items()}
    assert done.returncode == 5
    assert found["planted_value"].startswith("fail_accuracy: a wrong value with XBLOCK=8, num_warps=2")
    assert "wrong under 1 of 3 configs, and right with XBLOCK=1," in found["planted_value"]
    assert found["planted_outside"].startswith("fail_accuracy: a write outside the buffer with XBLOCK=1,")
    assert "it writes outside out_ptr1" in found["planted_outside"]
    assert found["planted_unwritten"].startswith("fail_accuracy: an unwritten output with XBLOCK=1,")
    assert found["planted_read"].startswith("fail_accuracy: a read of memory that it was not given")
    assert found["planted_libdevice"].startswith("exempt: it calls libdevice")
    assert found["planted_helper"].startswith("infra_error: torch")
    assert found["planted_helper"].endswith(
        "cannot load this kernel: it has no triton_helpers.from_the_future"
    )
    assert on_torch("replay", *options, "--models", "planted_value", "--configs", "chosen").returncode == 0

    assert task("accept", "--run", "all", "--models", "planted_value", "--baseline", "expected").code == 0
    against_it = (*options, "--models", "planted_value", "--baseline", "expected", "--min-pass", "0")
    assert "known failure" in on_torch("replay", *against_it, "--json").stdout
    plant(corpus, "value", STORE, f"{STORE}1.25 * ")
    assert "accepted only as XBLOCK=8,num_warps=2," in on_torch("replay", *against_it, "--json").stdout


def test_a_kernel_that_adds_a_convolutions_bias_is_judged(on_torch, corpus):
    plant(corpus, "bias", "tmp0 + tmp1", "tmp0 + 1.25 * tmp1", into="triton_per_fused_amax_convolution")
    assert on_torch("replay", "--corpus", "corpus", "--models", "planted_*", "--out", "run").returncode == 4
    assert results_by("run")["planted_bias"].status == "fail_accuracy"


def test_a_kernel_that_is_wrong_under_a_config_that_no_job_chose_is_explained(
    rig, on_torch, stack_python, corpus
):
    plant(corpus, "value", STORE, f"{STORE}(1.0 if XBLOCK == 1 else 1.25) * ")
    on_torch("replay", "--corpus", "corpus", "--models", "planted_*", "--out", "run")

    [finding] = json.loads(rig("explain", "--run", "run", "--json").stdout)["findings"]

    assert (finding["stage"], finding["kind"]) == ("kernel", "some_configs")
    alone = subprocess.run([stack_python, finding["kernel_reproducer"]], capture_output=True, text=True)
    assert alone.returncode == 1
    assert "XBLOCK=8, num_warps=2, num_stages=1: wrong in 20 of 20" in alone.stdout


def test_targets_are_compiled_for_and_their_registers_set_against_a_baseline(on_torch, corpus):
    options = ("--corpus", "corpus", "--targets", "sm_90,gfx942", "--configs", "chosen", "--jobs", "1")
    plant(corpus, "key", STORE, STORE)
    assert on_torch("replay", *options, "--models", "planted_key", "--out", "before").returncode == 0
    plant(corpus, "key", STORE, f"{STORE}libdevice.tan(x0.to(tl.float64)) + ")
    plant(corpus, "refused", STORE, f"tl.static_assert(XBLOCK > 1, 'too small')\n    {STORE}")

    done = on_torch(
        "replay", *options, "--models", "planted_*", "--baseline", "before", "--json", "--out", "now"
    )

    changes = [
        each for each in json.loads(done.stdout)["resource_changes"] if each["resource"] == "registers"
    ]
    assert {each["variant"] for each in changes} == {"sm_90_chosen", "gfx942_chosen"}
    assert all(0 < each["before"] < each["after"] for each in changes)
    refused = results_by("now", "variant")["planted_refused", "sm_90_chosen"]
    assert (done.returncode, refused.status) == (4, "fail_to_run")
    assert refused.reason.startswith("with XBLOCK=1,")
    assert refused.reason.endswith("too small")


@pytest.mark.parametrize("target", ["sm_99", "gfx999"])
def test_a_target_that_triton_does_not_know_is_bad_input(on_torch, corpus, target):
    done = on_torch("replay", "--corpus", "corpus", "--targets", target)
    assert (done.returncode, f"does not know the target {target}." in done.stderr) == (2, True), done.stderr


def test_a_damaged_or_empty_corpus_is_never_green(on_torch, corpus):
    [totals] = (kernel for kernel in corpus.index().kernels.values() if kernel.name == TOTALS)
    record = corpus.folder / "objects" / totals.records["0"]
    record.write_bytes(bytes(record.stat().st_size))
    done = on_torch("replay", "--corpus", "corpus", "--models", f"{TOTALS}_*")
    assert (done.returncode, "The corpus is damaged" in done.stdout) == (5, True)
    record.unlink()
    Corpus(Path("empty")).create()
    for folder, message in {
        "corpus": "is damaged",
        "empty": "is empty",
        "nowhere": "is not a corpus",
    }.items():
        done = on_torch("replay", "--corpus", folder)
        assert (done.returncode, message in done.stderr) == (2, True)


def test_a_kernel_that_the_audit_fails_is_recorded_and_explained(on_torch, stack_python):
    planted = (*INTERPRETED, "--models", "RowTotals", "--env", "PLANTED_FAULT=1", "--record", "corpus")
    done = on_torch("accuracy", *planted, "--explain", "--json", "--out", "run")

    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["stage"], finding["kind"]) == (4, "kernel", "always")
    [log] = Path("run/explain/logs").glob("*/*explain_replay*/*.log")
    assert "kernel.py  exits 1" in log.read_text()
    script = Path(finding["kernel_reproducer"])
    assert "triton_heuristics" not in script.read_text()
    assert "'debug': True, 'sanitize_overflow': False" in script.read_text()
    assert subprocess.run([stack_python, script]).returncode == 1
    script.write_text(script.read_text().replace("1.25", "1.0", 1))
    assert subprocess.run([stack_python, script]).returncode == 0
    assert [kernel.was_wrong for kernel in Corpus(Path("corpus")).index().kernels.values()] == [True]
    assert on_torch("replay", "--corpus", "corpus", "--configs", "chosen").returncode == 4


def test_with_a_base_stack_a_job_on_a_gpu_is_timed(stack_python, corpus, as_on_a_gpu):
    given = {"scenarios": ("accuracy",), "corpus": "corpus", "models": (f"{TOTALS}_*",)}
    [job] = make_plan(plans.select("replay", "cuda", given | {"rules": Rules(base_stack="old")}), [GPU]).jobs
    runner = str(Path(__file__).with_name("simulated_events.py"))
    result, log = as_on_a_gpu(stack_python, job, launch_for(job, ENVIRONMENT), runner, TRITON_INTERPRET="1")
    assert (result.status, result.value("latency")) == ("pass", 2), log


def test_triton_bump_adds_the_corpus_once_it_is_there(recorded):
    def suites(**given):
        plan = make_plan(plans.select("triton-bump", "cuda", {"scenarios": ("accuracy",), **given}), [GPU])
        return [job.config.suite for job in plan.jobs]

    models = suites()
    corpus = Corpus(Path(shutil.copytree(recorded / "corpus", "corpus")))
    assert suites() == models + ["replay"] * len(corpus.index().kernels)
    assert "replay" not in suites(models=("BertForMaskedLM",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("replay",), "--corpus is required"),
        (("replay", "--corpus", "c", "--targets", "h100"), "is not a target"),
        (("accuracy", "--record", "c", "--audit", "off"), "needs the audit"),
    ],
)
def test_options_that_cannot_work_are_refused(task, arguments, message):
    done = task(*arguments, "--gpus", "none", "--dry-run")
    assert (done.code, message in done.err) == (2, True)
