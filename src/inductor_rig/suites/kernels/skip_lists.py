"""Tritonbench's skip lists: YAML that names whole operators, or some of their backends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.settings_files import read_yaml


@dataclass(frozen=True)
class SkipList:
    backends: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The skipped backends, by operator. An empty list skips the whole operator."""
    forward_only: Sequence[str] = ()
    backward_arguments: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def leaves_out(self, operator: str, backward: bool) -> bool:
        return self.backends.get(operator) == [] or (backward and operator in self.forward_only)

    def arguments(self, operator: str, backward: bool) -> list[str]:
        arguments = []
        if skipped := self.backends.get(operator):
            arguments += ["--skip", ",".join(skipped)]
        if backward:
            arguments += self.backward_arguments.get(operator, ())
        return arguments


def read_skip_list(name: str | None, checkout: Path) -> SkipList:
    """The list in the file `name`, which is looked for from the current folder, then in `checkout`."""
    if name is None:
        return SkipList()
    path = checkout / name if (checkout / name).exists() and not Path(name).exists() else Path(name)
    table = _table(read_yaml(path), path)
    forward_only = _names(table.pop("fwd_only_ops", None), path)
    backward = _table(table.pop("bwd_args", None), path)
    return SkipList(
        {operator: _names(value, path) for operator, value in table.items()},
        forward_only,
        {operator: _names(value, path) for operator, value in backward.items()},
    )


def _table(value: Any, path: Path) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{path} is not a skip list.", "Write a line such as `gemm:` for each operator.")
    return dict(value or {})


def _names(value: Any, path: Path) -> list[str]:
    if value is None:
        return []
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: {value!r:.80} is not a list of names.", "Write a `- name` line for each.")
    return names
