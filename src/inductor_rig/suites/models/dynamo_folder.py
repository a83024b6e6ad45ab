"""What a copy of PyTorch's `benchmarks/dynamo` runs and accepts, read without running it.

Importing its scripts, even for `--help`, contacts the model hub and may install packages.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.devices.discovery import torch_device
from inductor_rig.errors import InputError
from inductor_rig.files import read_text
from inductor_rig.results.records import Config
from inductor_rig.settings_files import read_yaml
from inductor_rig.suites import static_scan
from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.worker.protocol import AOT_INDUCTOR

SUITES = ("huggingface", "timm_models", "torchbench")


@dataclass(frozen=True)
class DynamoFolder:
    path: Path
    suite: str

    @classmethod
    def at(cls, path: Path, suite: str) -> "DynamoFolder":
        """The folder at `path`, or the one inside the torch checkout at `path`."""
        for candidate in (path, path / "benchmarks" / "dynamo"):
            if (candidate / f"{suite}.py").is_file():
                return cls(candidate, suite)
        raise InputError(f"{path} has no {suite}.py.", "Give PyTorch's benchmarks/dynamo as --harness-dir.")

    @property
    def script(self) -> Path:
        return self.path / f"{self.suite}.py"

    @cached_property
    def _trees(self) -> list[ast.Module]:
        return [static_scan.parse(path) for path in (self.script, self.path / "common.py") if path.is_file()]

    @cached_property
    def _strings(self) -> frozenset[str]:
        nodes = (node for tree in self._trees for node in ast.walk(tree))
        return frozenset(
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )

    def mentions(self, text: str) -> bool:
        return text in self._strings

    @cached_property
    def flags(self) -> frozenset[str]:
        calls = (node for tree in self._trees for node in ast.walk(tree) if isinstance(node, ast.Call))
        declared = (
            argument
            for call in calls
            if ast.unparse(call.func).endswith("add_argument")
            for argument in call.args
        )
        literal = {str(argument.value) for argument in declared if isinstance(argument, ast.Constant)}
        # Flags may also be declared in a loop, so any text that is exactly a flag counts.
        return frozenset(literal | {text for text in self._strings if re.fullmatch(r"--[a-z][\w-]*", text)})

    def listed_models(self) -> set[str]:
        lines = read_text(self.path / f"{self.suite}_models_list.txt", limits.SETTINGS_FILE).splitlines()
        names = {re.split(r"[,\s]", line.strip())[0] for line in lines if line.strip()[:1] not in ("", "#")}
        return names | self._constant("EXTRA_MODELS")

    def skipped_models(self, config: Config, options: CompileOptions, no_skip: bool) -> set[str]:
        """The models that a run of the whole suite leaves out. With `--only`, the harness skips none."""
        if not (path := self.path / f"{self.suite}.yaml").is_file():
            # These older scripts apply their list even under --no-skip.
            return self._constant("SKIP")
        if no_skip:
            return set()
        table = read_yaml(path)
        keys = [("all",), ("multiprocess",), ("device", torch_device(config.device))]
        if config.mode == "training":
            keys.append(("test", "training"))
        if options.freezing:
            keys.append(("freezing", torch_device(config.device)))
        if options.compile_mode == AOT_INDUCTOR:
            keys += [("control_flow",), ("export_not_supported",)]
        return {name for key in keys for name in _names_at(table, ("skip", *key))}

    def _constant(self, name: str) -> set[str]:
        """The names in a set, or the keys of a dictionary, that the script assigns at its top level."""
        for node in self._trees[0].body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                items = (
                    node.value.keys if isinstance(node.value, ast.Dict) else getattr(node.value, "elts", [])
                )
                return {str(item.value) for item in items if isinstance(item, ast.Constant)}
        return set()


def _names_at(table: Any, key: tuple[str, ...]) -> Iterator[str]:
    with suppress(KeyError):
        for part in key:
            table = table[part] if isinstance(table, Mapping) else {}
        # Anchors leave lists inside lists.
        for item in table or ():
            yield from _names_at(item, ()) if isinstance(item, list) else [str(item)]
