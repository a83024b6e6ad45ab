"""A folder of scripts, such as snippets from bug reports. Each is a job that passes if it exits 0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.results.records import Job, Result
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import reproducer
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.selection import PlanOptions, Selection, Target, compiler_words, file_safe
from inductor_rig.worker.protocol import CRASHED, FAIL_TO_RUN, SKIP

NAME = "scripts"


def _scripts(suite: str) -> dict[str, Path]:
    """The scripts by their paths from the folder, without those in hidden folders or an environment."""
    folder = Path(suite).resolve()
    if folder.suffix == ".py" and folder.is_file():
        return {folder.name: folder}
    if not folder.is_dir():
        raise InputError(f"{suite} is not a folder.", "Give --suite a folder of Python scripts.")
    found = {path.relative_to(folder).as_posix(): path for path in _python_files(folder, ())}
    if not found:
        raise InputError(f"{suite} has no .py file.", "Give --suite a folder of Python scripts.")
    return found


def _python_files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """It follows links, but not back to one of the folders `above`."""
    if folder.resolve() in above or (folder / "pyvenv.cfg").exists():
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            yield from _python_files(path, (*above, folder.resolve()))
        elif path.suffix == ".py" and path.name != "__init__.py":
            yield path


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return [name for path in _scripts(suite).values() for name in reproducer.requirements_of(path)]


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    config = reproducer.config_of(
        file_safe(Path(suite).resolve().name.removesuffix(".py")), selection, target
    )
    config = replace(config, variant="_".join(compiler_words("inductor", dict(selection.variables))))
    return [Job(config, name, reproducer.settings_of(path, NAME)) for name, path in _scripts(suite).items()]


def launch(job: Job, environment: Environment) -> Launch:
    return replace(reproducer.launch(job, environment), interpret=_trouble_fails)


def _trouble_fails(result: Result, scratch: Path, log_ending: str) -> Result:
    """A search passes over a script that ends in any other way than with 0 or 1. Here it has failed."""
    if result.status != SKIP:
        return result
    was_killed = (result.details.exit_code or 0) < 0
    return replace(result, status=CRASHED if was_killed else FAIL_TO_RUN)


HARNESS = Harness(
    name=NAME,
    options=frozenset(),
    defaults=PlanOptions(),
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
