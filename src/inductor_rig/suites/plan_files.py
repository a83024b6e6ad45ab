"""Reading a named plan from `plans.toml`, laid over the plan that it extends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from inductor_rig.devices.vendors import DEVICES
from inductor_rig.errors import InputError, naming, unknown
from inductor_rig.inheritance import (
    EXTENDS,
    INHERITED,
    check_lineage,
    file_beside,
    laid_over,
    names_a_file,
    parent_named_by,
)
from inductor_rig.locations import local_then_shipped
from inductor_rig.results.records import ACCURACY, PERFORMANCE
from inductor_rig.results.rules import Rules
from inductor_rig.settings_files import pop_format, read_toml, unquoted
from inductor_rig.suites.matrix import ROW_KEYS, Row
from inductor_rig.suites.registry import harness
from inductor_rig.suites.selection import PlanOptions, Selection
from inductor_rig.validation import seconds_in, validated

FORMAT = 1
ROW_DEFAULTS = {"scenarios": (ACCURACY, PERFORMANCE), "skip_suites": ()}
"""For the keys that a row has and a plan does not."""

_FILE = "plans.toml"
_KEYS = [field.name for field in fields(PlanOptions)]
_TABLES = ("gates", "matrix")


@dataclass(frozen=True)
class WrittenPlan:
    """What a plan and its parents say, checked, and with absolute paths."""

    options: Mapping[str, Any]
    """Fields of PlanOptions."""
    rows: Sequence[Row]
    gates: Mapping[str, Rules]
    """By device."""


@dataclass(frozen=True)
class _PlanTable:
    path: Path
    name: str
    table: Mapping[str, Any]

    @property
    def is_elsewhere(self) -> bool:
        """Whether only a path leads to it. The others take a corpus or a stack from the current folder."""
        return self.path not in local_then_shipped(_FILE)

    def __str__(self) -> str:
        return f"{self.path}, plan {self.name}"


def read_plan(name: str, default_harness: str = PlanOptions.harness) -> WrittenPlan:
    """The plan `name`. `default_harness` is the one that runs it if it names none."""
    lineage = _lineage(name)
    # The harness says which suites are paths, also among those of a parent.
    chosen = next((plan.table["harness"] for plan in lineage if "harness" in plan.table), default_harness)
    table: dict[str, Any] = {}
    for plan in reversed(lineage):
        with naming(plan):
            table = _extended(table, _anchored(plan, str(chosen)))
            written = _checked(table)
    return written


def stack_of(name: str) -> str | None:
    """The stack that the plan is meant for, if it names one."""
    for plan in _lineage(name):
        if isinstance(stack := plan.table.get("stack"), str):
            return str(plan.path.parent / stack) if plan.is_elsewhere and names_a_file(stack) else stack
    return None


def _lineage(name: str) -> list[_PlanTable]:
    """The plan, then its parent, and so on."""
    lineage = [_find("plan", name, local_then_shipped(_FILE))]
    while EXTENDS in (heir := lineage[-1]).table:
        with naming(heir):
            lineage.append(_parent_of(heir))
            check_lineage([f"{plan.path}:{plan.name}" for plan in lineage])
    return lineage


def _plans_in(path: Path) -> dict[str, Any]:
    plans = read_toml(path)
    pop_format(plans, path, FORMAT)
    for key, table in plans.items():
        if not isinstance(table, dict):
            raise InputError(f"{path}: {key} is outside any plan.", "Put it below a line such as [nightly].")
    return plans


def _find(what: str, name: str, paths: Sequence[Path]) -> _PlanTable:
    known: list[str] = []
    for path in paths:
        plans = _plans_in(path)
        if name in plans:
            return _PlanTable(path, name, plans[name])
        known += plans
    raise unknown(what, name, known)


def _parent_of(heir: _PlanTable) -> _PlanTable:
    """A name is looked for in the heir's file, then as `--plan` does. It never means the heir itself."""
    reference = parent_named_by(heir.table[EXTENDS])
    file, _, name = (reference, "", heir.name) if ":" not in reference else reference.rpartition(":")
    if names_a_file(file):
        path = file_beside(heir.path, file)
        return _find(f"plan of {path}", name, [path])
    paths = list(dict.fromkeys([heir.path, *local_then_shipped(_FILE)]))
    if reference == heir.name:
        paths.remove(heir.path)
    return _find("plan to extend", reference, paths)


def _anchored(plan: _PlanTable, harness_name: str) -> dict[str, Any]:
    """The plan's own keys, with its paths taken from its file's folder. What is not text is left as it is."""
    folder, is_suite_path = plan.path.parent, harness(harness_name).is_path

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner: anchor(inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [anchor(key, item) for item in value]
        if not isinstance(value, str) or value in ("", INHERITED):
            return value
        if key == "skip_list":
            names = value.split(",")
            return ",".join(_beside(folder, name, (folder / name).exists()) for name in names)
        if key in ("suites", "backend", "operators"):
            return _beside(folder, value, key == "operators" or (key == "suites" and is_suite_path(value)))
        if key in ("baseline", "history"):
            return str((folder / value).resolve())
        if key in ("corpus", "record") and plan.is_elsewhere:
            return str(folder / value)
        return value

    return {key: anchor(key, value) for key, value in plan.table.items() if key != EXTENDS}


def _beside(folder: Path, name: str, is_path: bool) -> str:
    return str(folder / name) if is_path or ".py" in name else name


def _extended(parent: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A plan's `own` keys over its parent's, without letting any of them be silently left with no effect."""
    own = {**own, "gates": _gate_tables(own.get("gates", {}))}
    adds_suites = INHERITED in _items(own.get("suites"))
    if "suites" in own and not adds_suites and _items(own["suites"]) != _items(parent.get("suites")):
        parent = _for_other_suites(parent, own)
    if adds_suites and "models" in parent and "models" not in own:
        raise InputError(
            "It adds a suite, but inherits a list of models that leaves the new ones out.",
            f'Name them in models = ["{INHERITED}", …], or take all with models = [].',
        )
    table = laid_over(parent, own)
    for key in parent:
        if own.get(key) == []:
            del table[key]
    if "matrix" in table and "matrix" not in own:
        for key in own:
            if all(key in row for row in table["matrix"]):
                raise InputError(
                    f"{key} has no effect, as each row of the inherited matrix sets it.",
                    "Give the plan its own matrix, or none with matrix = [].",
                )
    return table


def _for_other_suites(parent: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The parent without the names and the counts of its own suites' models, as `--suite` leaves it."""
    kept = {key: value for key, value in parent.items() if key in own or key not in ("models", "skip")}
    kept["gates"] = {
        device: {**table, "min_pass": _rules(table).without_counts().min_pass}
        for device, table in parent.get("gates", {}).items()
    }
    return kept


def _gate_tables(by_device: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(by_device, dict) or not all(isinstance(table, dict) for table in by_device.values()):
        raise InputError(
            "gates must be tables by device.", "Write them below a line such as [nightly.gates.cuda]."
        )
    for device, table in by_device.items():
        if device not in DEVICES:
            raise unknown("device", device, DEVICES)
        if isinstance(table.get("min_pass"), dict):
            table["min_pass"] = _floors(table["min_pass"])
    return by_device


def _checked(table: Mapping[str, Any]) -> WrittenPlan:
    return WrittenPlan(
        {key: _value(key, value) for key, value in table.items() if key not in _TABLES},
        _rows(table["matrix"]) if "matrix" in table else [],
        {device: _rules(gates) for device, gates in table["gates"].items()},
    )


def _items(value: Any) -> tuple[Any, ...]:
    """A list of one may be written without its brackets."""
    return tuple(value) if isinstance(value, list) else (value,)


def _typed(record: type, key: str, value: object) -> Any:
    """`value` as the field takes it. A number or a switch may be written in quotes."""
    try:
        return validated(record, key, value)
    except InputError:
        return validated(record, key, unquoted(value))


def _value(key: str, value: object) -> Any:
    if key not in _KEYS:
        raise unknown("key", key, [*_KEYS, *_TABLES, EXTENDS])
    if key == "budget" and isinstance(value, str):
        try:
            return seconds_in(value)
        except ValueError as error:
            raise InputError(f"budget cannot be {value!r:.80}.", f"Give {error}.") from None
    if not isinstance(getattr(PlanOptions, key), tuple):
        return _typed(PlanOptions, key, value)
    names = validated(PlanOptions, key, _items(value))
    return names if key == "harness_args" else tuple(dict.fromkeys(names))


def _rows(matrix: Any) -> list[Row]:
    if not (isinstance(matrix, list) and matrix and all(isinstance(row, dict) for row in matrix)):
        raise InputError("matrix must be a list of tables.", 'Write matrix = [{ modes = "training" }, ...].')

    def checked(key: str, value: object) -> Any:
        if key not in ROW_KEYS:
            raise unknown("key of a matrix row", key, ROW_KEYS)
        if key in ROW_DEFAULTS:
            return validated(Selection, key, _items(value))
        return _value(key, value)

    return [{key: checked(key, value) for key, value in row.items()} for row in matrix]


def _rules(table: Mapping[str, Any]) -> Rules:
    for key in table.keys() - vars(Rules()).keys():
        raise unknown("gate", key, vars(Rules()))
    given = {**table, "min_pass": _floors(table.get("min_pass", {}))}
    return Rules(**{key: _typed(Rules, key, value) for key, value in given.items()})


def _floors(value: Any, selector: str = "") -> dict[str, Any]:
    """The floors by selector. TOML reads the key `amp_fp16.training` as a table in a table."""
    if not isinstance(value, dict):
        return {selector: unquoted(value)}
    nested = (_floors(inner, f"{selector}.{word}".strip(".")) for word, inner in value.items())
    return {key: floor for floors in nested for key, floor in floors.items()}
