"""The named plans of `plans.toml`, and how options change them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig.devices.cards import CPU
from inductor_rig.devices.vendors import DEVICES
from inductor_rig.errors import InputError, unknown
from inductor_rig.files import read_toml
from inductor_rig.locations import local_then_shipped
from inductor_rig.results.records import ACCURACY, DTYPES, MODES
from inductor_rig.results.rules import Rules
from inductor_rig.suites.selection import SHAPES, Selection

FORMAT = 1

_LISTS = {
    "suites": (),
    "models": (),
    "skip": (),
    "harness_args": (),
    "dtypes": DTYPES,
    "modes": MODES,
    "shapes": SHAPES,
}
_VALUES = {
    "batch_size": int,
    "cudagraphs": bool,
    "freezing": bool,
    "backend": str,
    "harness": str,
    "timeout": float,
    "stack": str,
    "skip_list": str,
    "cool_to": float,
    "cool_limit": float,
}
_WANTED = {
    bool: "true or false",
    str: "text in quotes",
    int: "a whole number above 0",
    float: "a number above 0",
}
_DEFAULTS = {"suites": ("huggingface",), "dtypes": ("amp_bf16",), "modes": MODES}
_DEFAULTS_BY_HARNESS: dict[str, Mapping[str, tuple[str, ...]]] = {
    "kernels": {"suites": ("kernels",), "dtypes": (), "modes": ()},
    "pytest_benchmarks": {"suites": (), "dtypes": (), "modes": ()},
}


def default_plan(device: str) -> str:
    return "smoke" if device == CPU else "nightly"


def select(name: str, device: str, given: Mapping[str, Any]) -> Selection:
    """The plan `name` on `device`, with the fields of a Selection that options have `given`."""
    path, table = _find(name)
    try:
        planned = _fields(table)
        rules = _gates(table.get("gates", {}), path).get(device, Rules())
    except InputError as error:
        raise InputError(f"{path}, plan {name}: {error.cause}", error.remedy) from error
    planned.pop("stack", None)
    folders = planned.get("harness") == "pytest_benchmarks"
    planned["suites"] = tuple(_beside(path, suite, folders) for suite in planned["suites"])
    planned["backend"] = _beside(path, planned.get("backend", "inductor"))
    if "suites" in given:
        planned.pop("models", None)
        planned.pop("skip", None)
    planned["skip"] = tuple(name for name in planned.get("skip", ()) if name not in given.get("models", ()))
    # Naming a folder of benchmarks narrows nothing, so one that its baseline has is still missed.
    has_suites = "suites" in table or planned.get("harness") not in _DEFAULTS_BY_HARNESS
    if given.keys() & {"models", "skip"} or ("suites" in given and has_suites):
        rules = replace(rules, min_pass={}, partial=True)
    rules = rules.overridden_by(given.get("rules", Rules()))
    selection = Selection(**{**planned, **given, "plan": name, "rules": rules, "device": device})
    # On the CPU a Triton kernel is interpreted, so it is checked and not timed.
    interpreted = selection.harness == "kernels" and device == CPU
    return replace(selection, scenarios=(ACCURACY,)) if interpreted else selection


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
    """A file that a plan names is found from the plan, not from the current folder."""
    return str(plans.parent / name) if is_path or ".py" in name else name


def _fields(table: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = dict(_DEFAULTS_BY_HARNESS.get(str(table.get("harness")), _DEFAULTS))
    for key, value in table.items():
        if key in _LISTS:
            found[key] = _names(key, value)
        elif key in _VALUES:
            found[key] = _value(key, value, _VALUES[key])
        elif key != "gates":
            raise unknown("key", key, [*_LISTS, *_VALUES, "gates"])
    return found


def _names(key: str, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{key} cannot be {value!r}.", 'Give a list of names, such as ["a", "b"].')
    for name in names:
        if _LISTS[key] and name not in _LISTS[key]:
            raise unknown(key.removesuffix("s"), name, _LISTS[key])
    return tuple(names if key == "harness_args" else dict.fromkeys(names))


def _value(key: str, value: Any, kind: type) -> Any:
    if kind in (int, float):
        if type(value) in (int, kind) and 0 < value < float("inf"):
            return kind(value)
    elif isinstance(value, kind):
        return value
    raise InputError(f"{key} cannot be {value!r}.", f"Give {_WANTED[kind]}.")


def _gates(by_device: Any, plans: Path) -> dict[str, Rules]:
    if not isinstance(by_device, dict) or not all(isinstance(each, dict) for each in by_device.values()):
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
    """TOML reads the key `amp_fp16.training` as a table in a table."""
    if not isinstance(value, dict):
        return {selector: value}
    nested = (_floors(inner, f"{selector}.{word}".strip(".")) for word, inner in value.items())
    return {key: floor for floors in nested for key, floor in floors.items()}
