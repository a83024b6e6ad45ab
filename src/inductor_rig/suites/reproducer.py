"""A script that says by its exit code whether a fault is there, as one job."""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_bytes
from inductor_rig.results.records import ACCURACY, Config, Job
from inductor_rig.results.settings import ReproducerSettings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.selection import PlanOptions, Selection, Target
from inductor_rig.worker.parameters.protocol import ScriptParameters

NAME = "reproducer"
_REQUIREMENTS = {"transformers": "huggingface", "timm": "timm_models"}


def _content(path: Path) -> bytes:
    return read_bytes(path, limits.REPRODUCER)


def _digest(path: Path) -> str:
    return hashlib.sha256(_content(path)).hexdigest()[:16]


def _checked(script: str) -> Path:
    path = Path(script)
    if path.suffix.lower() != ".py" or not path.is_file():
        raise InputError(f"{script} is not a Python file.", "Give a reproducer, such as explain writes.")
    if not _content(path).strip():
        raise InputError(f"{script} is empty.", "Give a script that exits 1 while the fault is there.")
    return path.resolve()


def requirements_of(path: Path) -> list[str]:
    """The requirements of the packages that a script names, as one that runs a whole model does."""
    content = _content(path)
    return [name for package, name in _REQUIREMENTS.items() if re.search(rf"\b{package}\b".encode(), content)]


def config_of(suite: str, selection: Selection, target: Target) -> Config:
    if ACCURACY not in selection.scenarios:
        raise InputError("A script is judged by its exit code, and is not timed.", "Run it with accuracy.")
    return Config(target.stack, suite, "", "", target.gpu.device, ACCURACY)


def settings_of(path: Path, harness: str) -> ReproducerSettings:
    return ReproducerSettings(harness=harness, script=str(path), digest=_digest(path))


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return requirements_of(_checked(suite))


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    path = _checked(suite)
    return [Job(config_of(NAME, selection, target), path.name, settings_of(path, NAME))]


def prepare(chosen: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    """Refuse a script that has changed, so that one search never mixes the answers of two."""
    for settings in (job.settings_as(ReproducerSettings) for job in chosen):
        if _digest(_checked(settings.script)) != settings.digest:
            raise InputError(
                f"{settings.script} has changed since this began.", "Restore it, or start again."
            )


def launch(job: Job, environment: Environment) -> Launch:
    parameters = ScriptParameters(job.settings_as(ReproducerSettings).script, arguments=(), timed=False)
    return Launch(NAME, vars(parameters), uses_inductor=False, variables=job.settings.variables)


HARNESS = Harness(
    name=NAME,
    options=frozenset(),
    defaults=PlanOptions(),
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    prepare=prepare,
)
