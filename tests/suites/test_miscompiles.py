"""The shipped suite of public miscompiles: its cases, its plan, and its run on real torch."""

import json
import re

import pytest

from inductor_rig.devices.gpus import Gpu
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.locations import shipped
from inductor_rig.suites import miscompiles, static_scan
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.plans import select
from inductor_rig.suites.selection import Target

NEED_A_GPU = {name for name, row in miscompiles.rows().items() if row.needs_gpu}


def planned(device, scenario="accuracy", **given):
    selection = select("nightly", device, {"scenarios": (scenario,), "suites": ("miscompiles",), **given})
    plan = make_plan(selection, [Target("stack", Gpu(device, 0, "", "", 0))])
    return {job.model: job.config for job in plan.jobs}, " ".join(selection.notes)


def presences(done):
    assert done.returncode in (0, ExitCode.GATE_FAILED), done.stderr
    return {case["name"]: case["stacks"][0]["presence"] for case in json.loads(done.stdout)["miscompiles"]}


def test_each_file_is_a_case_with_a_title_an_address_and_a_model():
    rows = miscompiles.rows()
    assert rows.keys() == {path.stem for path in shipped("miscompiles").glob("*.py")}
    for row in rows.values():
        assert row.model in static_scan.bound_by(static_scan.parse(row.path))
        assert row.miscompile.title.endswith(".") and row.miscompile.addresses
        for address in row.miscompile.addresses:
            assert re.fullmatch(r"https://github\.com/pytorch/pytorch/(issues|pull)/\d+", address)


def test_each_case_has_its_own_options_and_those_for_a_gpu_are_not_planned_without_one():
    on_cpu, notes = planned("cpu", dtypes=("bfloat16",))
    assert on_cpu.keys() == miscompiles.rows().keys() - NEED_A_GPU
    assert "need a GPU are left out" in notes and "--dtypes has no effect" in notes
    assert on_cpu["hook_after_break"].label == "miscompiles float32 training cpu accuracy"
    variants = {config.variant for config in on_cpu.values()}
    assert variants == {"", "dynamic", "aot_inductor"}
    assert planned("xpu")[0].keys() == miscompiles.rows().keys()


def test_modes_choose_among_the_cases_and_what_cannot_run_is_named():
    configs, notes = planned("cpu", modes=("training",))
    assert {config.mode for config in configs.values()} == {"training"} and "need inference" in notes
    configs, notes = planned("cpu", backend="eager")
    assert "aoti_other_strides" not in configs and "aot-inductor is left out" in notes
    for arguments in ({"models": ("arange_wraps",)}, {"scenario": "performance"}):
        with pytest.raises(InputError, match="None of these jobs can exist"):
            planned("cpu", **arguments)


@pytest.mark.torch
def test_a_fault_is_present_absent_or_hidden_by_another(on_torch, tmp_path):
    (tmp_path / "off.py").write_text(
        "def backend(graph, inputs):\n    return lambda *args: [each * 1.05 for each in graph(*args)]\n"
    )
    options = ("--suite", "miscompiles", "--models", "closure_log_lost,std_of_tiny", "--json", "--backend")

    assert presences(on_torch("accuracy", *options, "eager")) == {
        "closure_log_lost": "present",
        "std_of_tiny": "absent",
    }
    assert presences(on_torch("accuracy", *options, "off.py:backend"))["std_of_tiny"] == "other_failure"


@pytest.mark.heavy
@pytest.mark.torch
def test_torch_2_13_has_every_fault_but_the_one_that_it_fixed(on_torch):
    """On a processor with AVX2 or more."""
    found = presences(on_torch("accuracy", "--suite", "miscompiles", "--json", timeout=1800))
    assert {name: presence for name, presence in found.items() if presence != "present"} == {
        "slice_scatter_gradient": "absent"
    }
