"""How options change a named plan."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig.devices.gpus import CPU
from inductor_rig.errors import InputError
from inductor_rig.results.load import is_vacant
from inductor_rig.results.records import ACCURACY, PERFORMANCE
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import LeftOut
from inductor_rig.suites.harness import MODEL_DEFAULTS
from inductor_rig.suites.matrix import with_options
from inductor_rig.suites.plan_files import ROW_DEFAULTS, read_plan
from inductor_rig.suites.registry import HARNESSES, harness
from inductor_rig.suites.selection import PlanOptions, Selection

_OF_EVERY_HARNESS = {
    *("scenarios", "suites", "models", "skip", "harness", "stack"),
    *("variables", "timeout", "budget", "shard", "rules", "explain", "explain_limit"),
}
# Without any other option, the jobs would test something else than was asked for.
_HARMLESS_IF_UNUSED = {"audit", "dtypes", "modes", "skip_list", "cool_to", "cool_limit"}
_CONFIG_FIELDS = {"suites": "suite", "dtypes": "dtype", "modes": "mode"}
_NO_VARIANT = {
    *_CONFIG_FIELDS,
    *(_OF_EVERY_HARNESS - {"variables"}),
    *(
        "audit",
        "record",
        "corpus",
        "batch_size",
        "harness_dir",
        "trust_remote_code",
        "cool_to",
        "cool_limit",
        "keyword",
        "unskip",
    ),
    *("programs", "seed", "operators"),
}


def default_plan(device: str) -> str:
    return "smoke" if device == CPU else "nightly"


def select(name: str, device: str, given: Mapping[str, Any]) -> Selection:
    """The plan `name` on `device`, with the fields of a Selection that options have `given`."""
    written = read_plan(name, given.get("harness", PlanOptions.harness))
    stated, rows, rules = dict(written.options), written.rows, written.gates.get(device, Rules())
    defaults = harness(stated.get("harness", given.get("harness", PlanOptions.harness))).defaults
    planned = replace(defaults, **stated)
    planned = replace(
        planned, skip=tuple(name for name in planned.skip if name not in given.get("models", ()))
    )
    if "suites" in given:
        planned = replace(planned, models=(), skip=())
    # Naming a folder of benchmarks narrows nothing, unless the plan has folders of its own.
    has_suites = "suites" in stated or defaults is MODEL_DEFAULTS
    is_narrowed = bool(given.keys() & {"models", "skip", "keyword"}) or ("suites" in given and has_suites)
    is_timed = PERFORMANCE in given["scenarios"] and (device != CPU or _times_on_cpu(planned, given))
    rules = _applicable(rules, is_narrowed, is_timed, has_budget="budget" in given)
    own_baseline = None if given.get("rules", Rules()).baseline else rules.baseline
    awaits_baseline = own_baseline is not None and is_vacant(Path(own_baseline))
    rules = rules.overridden_by(given.get("rules", Rules()))
    selection = Selection(**{**vars(planned), **given, "plan": name, "rules": rules, "device": device})
    selection = replace(selection, left_out=_left_out(given), awaits_baseline=awaits_baseline)
    if rows:
        stated["matrix"] = rows
        selection = replace(selection, matrix=with_options(rows, vars(planned) | ROW_DEFAULTS, given))
        if not selection.matrix and "matrix" in harness(selection.harness).options:
            raise InputError(
                f"No row of the plan {name} is for {' or '.join(selection.scenarios)}.",
                "Use another task, or change the rows' `scenarios`.",
            )
    if device == CPU and not harness(selection.harness).times_on_cpu:
        selection = replace(selection, scenarios=(ACCURACY,))
    notes = [*_unused(selection, given, stated), *harness(selection.harness).impossible(selection)]
    return replace(selection, notes=tuple(dict.fromkeys(notes)))


def _applicable(rules: Rules, is_narrowed: bool, is_timed: bool, has_budget: bool) -> Rules:
    """The plan's rules, without those that the options have left nothing to apply to."""
    if is_narrowed:
        rules = rules.without_counts()
    if has_budget:
        # The geomean of a few models says nothing of the whole plan's.
        rules = replace(rules, min_speedup=None)
    if not is_timed:
        rules = replace(rules, min_speedup=None, alert_threshold=None, max_compile_time=None, max_memory=None)
    return rules


def _unused(selection: Selection, given: Collection[str], stated: Collection[str]) -> Iterator[str]:
    """A note for each option or plan key that changes nothing, or an error where that would mislead."""
    chosen = harness(selection.harness)
    for key in dict.fromkeys([*given, *stated]):
        flag = "--" + key.replace("_", "-")
        if key in chosen.options or key in _OF_EVERY_HARNESS:
            if key in given and (reason := chosen.unused(selection).get(key)):
                yield f"{flag} has no effect: {reason}."
        elif key not in given:
            yield f"The plan's {key} has no effect on the harness {chosen.name}."
        elif key in _HARMLESS_IF_UNUSED or getattr(selection, key) == getattr(PlanOptions, key, None):
            yield f"{flag} has no effect on the harness {chosen.name}."
        else:
            others = " or ".join(
                f"--harness {name}" for name, other in HARNESSES.items() if key in other.options
            )
            raise InputError(
                f"{flag} does not apply to the harness {chosen.name}.", f"Leave it out, or use {others}."
            )


def _times_on_cpu(planned: PlanOptions, given: Mapping[str, Any]) -> bool:
    return harness(given.get("harness", planned.harness)).times_on_cpu


def _left_out(given: Mapping[str, Any]) -> LeftOut:
    chosen = ["scenario", "device", *(name for key, name in _CONFIG_FIELDS.items() if key in given)]
    if given.keys() - _NO_VARIANT:
        chosen.append("variant")
    return LeftOut(
        dict.fromkeys(chosen, ()),
        tuple(given.get("models", ())),
        tuple(given.get("skip", ())),
        options=tuple(key for key in ("keyword", "unskip") if key in given),
    )
