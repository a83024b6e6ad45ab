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


def _content(script: str) -> bytes:
    path = Path(script)
    if path.suffix.lower() != ".py" or not path.is_file():
        raise InputError(f"{script} is not a Python file.", "Give a reproducer, such as explain writes.")
    content = read_bytes(path, limits.REPRODUCER)
    if not content.strip():
        raise InputError(f"{script} is empty.", "Give a script that exits 1 while the fault is there.")
    return content


def _digest(script: str) -> str:
    return hashlib.sha256(_content(script)).hexdigest()[:16]


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    """The requirements of the packages that the script names, as one that runs a whole model does."""
    content = _content(suite)
    return [name for package, name in _REQUIREMENTS.items() if re.search(rf"\b{package}\b".encode(), content)]


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    if ACCURACY not in selection.scenarios:
        raise InputError(
            "A reproducer is judged by its exit code, and is not timed.", "Run it with accuracy."
        )
    path = Path(suite).resolve()
    config = Config(target.stack, NAME, "", "", target.gpu.device, ACCURACY)
    return [Job(config, path.name, ReproducerSettings(script=str(path), digest=_digest(suite)))]


def prepare(chosen: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    """Refuse a script that has changed, so that one search never mixes the answers of two."""
    for settings in (job.settings_as(ReproducerSettings) for job in chosen):
        if _digest(settings.script) != settings.digest:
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
