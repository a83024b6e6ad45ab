"""The named plans of `plans.toml`, and how options change them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import DEVICES
from inductor_rig.errors import InputError, unknown
from inductor_rig.locations import local_then_shipped
from inductor_rig.results.load import is_vacant
from inductor_rig.results.records import ACCURACY, PERFORMANCE
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import LeftOut
from inductor_rig.settings_files import read_toml
from inductor_rig.suites.harness import MODEL_DEFAULTS
from inductor_rig.suites.matrix import ROW_KEYS, Row, with_options
from inductor_rig.suites.registry import HARNESSES, harness
from inductor_rig.suites.selection import PlanOptions, Selection
from inductor_rig.validation import seconds_in, validated

FORMAT = 1

_KEYS = [field.name for field in fields(PlanOptions)]
_TABLES = ("gates", "matrix")
_OF_EVERY_HARNESS = {
    *("scenarios", "suites", "models", "skip", "harness", "stack"),
    *("variables", "timeout", "budget", "shard", "rules", "explain", "explain_limit"),
}
# Without any other option, the jobs would test something else than was asked for.
_HARMLESS_IF_UNUSED = {"audit", "dtypes", "modes", "skip_list", "cool_to", "cool_limit"}
_ROW_DEFAULTS = {"scenarios": (ACCURACY, PERFORMANCE), "skip_suites": ()}
"""For the keys that a row has and a plan does not."""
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
    path, table = _find(name)
    try:
        stated = {key: _value(key, value) for key, value in table.items() if key not in _TABLES}
        rows = _rows(table["matrix"]) if "matrix" in table else []
        defaults = harness(stated.get("harness", given.get("harness", PlanOptions.harness))).defaults
        rules = _gates(table.get("gates", {}), path).get(device, Rules())
    except InputError as error:
        raise InputError(f"{path}, plan {name}: {error.cause}", error.remedy) from error
    planned = replace(defaults, **stated)
    is_path = harness(planned.harness).is_path
    planned = replace(
        planned,
        suites=tuple(_beside(path, suite, is_path(suite)) for suite in planned.suites),
        backend=_beside(path, planned.backend),
        skip_list=planned.skip_list and ",".join(_found_beside(path, planned.skip_list.split(","))),
        operators=planned.operators and _beside(path, planned.operators, is_path=True),
        skip=tuple(name for name in planned.skip if name not in given.get("models", ())),
    )
    if "suites" in given:
        planned = replace(planned, models=(), skip=())
    # Naming a folder of benchmarks narrows nothing, unless the plan has folders of its own.
    has_suites = "suites" in table or defaults is MODEL_DEFAULTS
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
        selection = replace(selection, matrix=with_options(rows, vars(planned) | _ROW_DEFAULTS, given))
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
        # The plan's counts are of other models, while a share fits any.
        shares = {selector: floor for selector, floor in rules.min_pass.items() if isinstance(floor, str)}
        rules = replace(rules, min_pass=shares)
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


def stack_of(name: str) -> str | None:
    """The stack that the plan is meant for, if it names one."""
    stack = _find(name)[1].get("stack")
    return stack if isinstance(stack, str) else None


def _find(name: str) -> tuple[Path, Mapping[str, Any]]:
    known: list[str] = []
    for path in local_then_shipped("plans.toml"):
        plans = read_toml(path)
        if (stored := plans.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"{path} has format {stored!r}.", "Upgrade inductor-rig to read it.")
        for key, table in plans.items():
            if not isinstance(table, dict):
                raise InputError(
                    f"{path}: {key} is outside any plan.", "Put it below a line such as [nightly]."
                )
        if name in plans:
            return path, plans[name]
        known += plans
    raise unknown("plan", name, known)


def _beside(plans: Path, name: str, is_path: bool = False) -> str:
    """`name`, as a path from the plan's folder where it names a file."""
    return str(plans.parent / name) if is_path or ".py" in name else name


def _found_beside(plans: Path, names: Sequence[str]) -> list[str]:
    """Each name as a path from the plan's folder, if there is such a file."""
    return [_beside(plans, name, (plans.parent / name).exists()) for name in names]


def _value(key: str, value: object) -> Any:
    if key not in _KEYS:
        raise unknown("key", key, [*_KEYS, *_TABLES])
    if key == "budget" and isinstance(value, str):
        try:
            return seconds_in(value)
        except ValueError as error:
            raise InputError(f"budget cannot be {value!r:.80}.", f"Give {error}.") from None
    if not isinstance(getattr(PlanOptions, key), tuple):
        return validated(PlanOptions, key, value)
    # A list of one may be written without its brackets.
    names = validated(PlanOptions, key, tuple(value) if isinstance(value, list) else (value,))
    return names if key == "harness_args" else tuple(dict.fromkeys(names))


def _rows(matrix: Any) -> list[Row]:
    if not (isinstance(matrix, list) and matrix and all(isinstance(row, dict) for row in matrix)):
        raise InputError("matrix must be a list of tables.", 'Write matrix = [{ modes = "training" }, ...].')

    def checked(key: str, value: object) -> Any:
        if key not in ROW_KEYS:
            raise unknown("key of a matrix row", key, ROW_KEYS)
        if key in _ROW_DEFAULTS:
            return validated(Selection, key, tuple(value) if isinstance(value, list) else (value,))
        return _value(key, value)

    return [{key: checked(key, value) for key, value in row.items()} for row in matrix]


def _gates(by_device: Any, plans: Path) -> dict[str, Rules]:
    if not isinstance(by_device, dict) or not all(isinstance(table, dict) for table in by_device.values()):
        raise InputError(
            "gates must be tables by device.", "Write them below a line such as [nightly.gates.cuda]."
        )
    for device in by_device:
        if device not in DEVICES:
            raise unknown("device", device, DEVICES)
    return {device: _rules(table, plans) for device, table in by_device.items()}


def _rules(table: Mapping[str, Any], plans: Path) -> Rules:
    given = dict(table)
    for key in given.keys() - vars(Rules()).keys():
        raise unknown("gate", key, vars(Rules()))
    for key in ("baseline", "history"):
        if isinstance(given.get(key), str):
            given[key] = str((plans.parent / given[key]).resolve())
    given["min_pass"] = _floors(given.get("min_pass", {}))
    return Rules(**given)


def _floors(value: Any, selector: str = "") -> dict[str, Any]:
    """The floors by selector. TOML reads the key `amp_fp16.training` as a table in a table."""
    if not isinstance(value, dict):
        return {selector: value}
    nested = (_floors(inner, f"{selector}.{word}".strip(".")) for word, inner in value.items())
    return {key: floor for floors in nested for key, floor in floors.items()}
