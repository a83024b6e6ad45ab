"""The jobs of the `miscompiles` suite: small models after public reports of wrong results.

Each case is a file in the shipped folder `miscompiles`, whose docstring has its title and addresses, and a
table in `cases.toml` beside it.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from inductor_rig.devices.gpus import CPU
from inductor_rig.locations import shipped
from inductor_rig.results.miscompiles import KnownFailure, Miscompile
from inductor_rig.results.records import ACCURACY, PERFORMANCE, Job
from inductor_rig.results.settings import ImpossibleSettings, ModelRecipe, ModelSettings, ResourceEstimate
from inductor_rig.settings_files import read_toml
from inductor_rig.suites import static_scan
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.worker.protocol import DEFAULT_MODE

SUITE = "miscompiles"
_ESTIMATE = ResourceEstimate(seconds=6.0, memory=1 << 30)
_OWN_OPTIONS = ("dtypes", "shapes", "compile_modes")


@dataclass(frozen=True, kw_only=True)
class MiscompileRow:
    """A case's table. `cases.toml` explains the keys."""

    path: Path
    miscompile: Miscompile
    model: str
    dtype: str = "float32"
    mode: str = "inference"
    shapes: str = "static"
    compile_mode: str = DEFAULT_MODE
    needs_gpu: bool = False


@cache
def rows() -> Mapping[str, MiscompileRow]:
    """Every case, by name."""
    folder, found = shipped(SUITE), {}
    for name, table in read_toml(folder / "cases.toml").items():
        path = folder / f"{name}.py"
        docstring = ast.get_docstring(static_scan.parse(path)) or ""
        failure = table.pop("fails")
        if "statuses" in failure:
            failure["statuses"] = tuple(failure["statuses"])
        miscompile = Miscompile(
            title=docstring.partition("\n")[0],
            addresses=tuple(re.findall(r"https://\S+", docstring)),
            failure=KnownFailure(**failure),
        )
        found[name] = MiscompileRow(path=path, miscompile=miscompile, **table)
    return found


def jobs(selection: Selection, target: Target) -> list[Job]:
    """A job for each case, with its own dtype, mode and options. The selection's modes choose among them."""
    found = []
    for name, row in rows().items():
        own = replace(
            selection,
            scenarios=(ACCURACY,),
            matrix=({},),
            dtypes=(row.dtype,),
            modes=(row.mode,),
            shapes=(row.shapes,),
            compile_modes=(row.compile_mode,),
        )
        lacks_gpu = row.needs_gpu and target.gpu.device == CPU
        is_asked_for = ACCURACY in selection.scenarios and row.mode in selection.modes
        recipe = ModelRecipe(source="file", path=str(row.path), class_name=row.model)
        for config, options in own.configs(target, SUITE):
            settings = ModelSettings(
                options=options, recipe=recipe, miscompile=row.miscompile, demand=_ESTIMATE
            )
            found.append(
                Job(config, name, settings if is_asked_for and not lacks_gpu else ImpossibleSettings())
            )
    return found


def impossible(selection: Selection) -> Iterator[str]:
    wanted = [row for name, row in rows().items() if selection.wants(name)]
    if PERFORMANCE in selection.scenarios:
        yield "The miscompiles are checked for accuracy, and are not timed."
    if selection.device == CPU and (count := sum(row.needs_gpu for row in wanted)):
        yield f"The miscompiles that need a GPU are left out: {count} of {len(wanted)}."
    for mode in sorted({row.mode for row in wanted}.difference(selection.modes)):
        yield f"The miscompiles that need {mode} are left out."
    for row in wanted:
        yield from replace(selection, modes=(row.mode,), compile_modes=(row.compile_mode,)).impossible()


def unused(selection: Selection) -> dict[str, str]:
    if set(selection.suites) != {SUITE}:
        return {}
    return dict.fromkeys(_OWN_OPTIONS, "each of the miscompiles has its own")
