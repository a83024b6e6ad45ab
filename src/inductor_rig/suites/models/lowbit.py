"""The jobs of the `lowbit` suite: small models in float8, int8 and int4."""

from collections.abc import Iterator

from inductor_rig.results.records import Job
from inductor_rig.results.settings import ImpossibleSettings
from inductor_rig.suites.models.tables import table, table_settings
from inductor_rig.suites.selection import Selection, Target

SUITE = "lowbit"
_TORCHAO = "torchao"


def jobs(selection: Selection, target: Target) -> list[Job] | None:
    """The suite's jobs, or None until the stack is built, which decides whether torchao's are there."""
    if not target.environment:
        return None
    has_torchao = _TORCHAO in target.environment.distributions
    found = []
    for config, options in selection.configs(target, SUITE):
        for model, row in sorted(table(SUITE)["models"].items()):
            lacks_library = row.get("library") == _TORCHAO and not has_torchao
            if lacks_library or (config.mode == "training" and not _trains(model)):
                found.append(Job(config, model, ImpossibleSettings()))
            else:
                found.append(Job(config, model, table_settings(model, config, options, selection.batch_size)))
    return found


def impossible(selection: Selection) -> Iterator[str]:
    wanted = [model for model in table(SUITE)["models"] if selection.wants(model)]
    is_trained = any(combination.mode == "training" for combination in selection.possible())
    if is_trained and not all(map(_trains, wanted)):
        yield "lowbit's int8 and int4 models are left out in training: their weights have no gradient."
    if any(model.endswith(_TORCHAO) for model in wanted):
        yield "lowbit's torchao models run only in a stack that has torchao among its packages."


def _trains(model: str) -> bool:
    return bool(table(SUITE)["models"][model]["format"].startswith("float8"))
