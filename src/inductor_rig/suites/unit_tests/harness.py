"""pytest and unittest files, with one job for each test and one batch for each file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.machine import this_machine
from inductor_rig.errors import InputError, unknown
from inductor_rig.results.records import ACCURACY, Config, Job
from inductor_rig.results.settings import ResourceEstimate, SkipListedSettings, UnitTestSettings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.launch import GIB, Launch
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import PlanOptions, Selection, Target, compiler_words, file_safe
from inductor_rig.suites.unit_tests.shipped import SHIPPED, variables_on
from inductor_rig.suites.unit_tests.skip_lists import SkipLists
from inductor_rig.worker.protocol import SKIP_LISTED, TEST_SKIPPED
from inductor_rig.worker.unit_tests.protocol import (
    CollectedFile,
    Collection,
    CollectionRequest,
    UnitTestParameters,
)

NAME = "unit_tests"

_ESTIMATE = ResourceEstimate(seconds=0.25, memory=2 * GIB, gpu_memory=4 * GIB)
_LEAST_SECONDS_TO_COLLECT = 60
_MOST_SECONDS_TO_LIST = 86_400
"""Each file has a limit of its own."""
_SKIPPED_BATCH = ""


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return (NAME, SHIPPED[suite].requirements) if suite in SHIPPED else (NAME,)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if ACCURACY not in selection.scenarios:
        raise InputError("Unit tests are not timed.", "Run them with unit-tests.")
    _check_name(suite)
    skip_lists = SkipLists.named(selection.skip_list)
    if target.environment is None:
        return None
    device = target.gpu.device
    collection = _collected(suite, selection, target)
    if not any(
        file.tests or file.deselected or file.uncollected or file.skip_reason for file in collection.files
    ):
        raise InputError(
            f"pytest collects no test in {suite}.", "Check the path, and the names of its files."
        )
    variant = "_".join(compiler_words("inductor", dict(selection.variables)))
    config = Config(target.stack, file_safe(Path(suite).resolve().stem), "", "", device, ACCURACY, variant)
    comes_with_stack = suite in SHIPPED and not _harness_dir(suite, selection)
    shared = UnitTestSettings(
        shipped_suite=suite if suite in SHIPPED else "",
        root="" if comes_with_stack else collection.root,
        configuration=collection.configuration,
        arguments=selection.harness_args,
        demand=_ESTIMATE,
    )
    listed = [job for file in collection.files for job in _jobs_of(file, config, shared)]
    skip_lists.note_files(file.path for file in collection.files)
    return [_with_skip_entry(job, skip_lists, selection.unskip) for job in listed]


def _check_name(suite: str) -> None:
    if suite in SHIPPED or Path(suite).exists():
        return
    if "::" in suite:
        raise InputError(f"{suite} names a test.", "Give --suite its file, and -k or --models the test.")
    remedy = unknown("suite", suite, SHIPPED).remedy
    raise InputError(f"{suite} does not exist.", f"Give a folder or a file of tests, or a name. {remedy}")


def _harness_dir(suite: str, selection: Selection) -> Path | None:
    return selection.harness_dir if suite in SHIPPED and SHIPPED[suite].takes_harness_dir else None


def _hash_seed(environment: Environment) -> dict[str, str]:
    """One seed for every process. An id such as `case2` must mean the same element of a set in all."""
    given = environment.variables.get("PYTHONHASHSEED", "")
    return {"PYTHONHASHSEED": given if given.isdecimal() else "0"}


def _collected(suite: str, selection: Selection, target: Target) -> Collection:
    assert target.environment is not None
    device, variables = target.gpu.device, _hash_seed(target.environment) | dict(selection.variables)
    request = CollectionRequest(
        [str(Path(suite).resolve())],
        selection.harness_args,
        selection.keyword or "",
        processes=this_machine().cores,
        seconds=max(_LEAST_SECONDS_TO_COLLECT, round(selection.timeout)),
    )
    absent = []
    if shipped := SHIPPED.get(suite):
        root = _harness_dir(suite, selection) or shipped.tree(target.environment)
        absent = [path for path in shipped.paths if not (root / path).exists()]
        if len(absent) == len(shipped.paths):
            raise InputError(f"{root} has no {absent[0]}.", "Give the top of a checkout as --harness-dir.")
        request = replace(
            request,
            paths=[str(root / path) for path in shipped.paths if path not in absent],
            arguments=[*shipped.arguments_on(device), *selection.harness_args],
            root=str(root),
            configuration=shipped.configuration,
        )
        variables = variables_on(device) | variables
    what = f"collect the tests of {suite}"
    collection = ask_stack(
        target, "test_listing", vars(request), what, variables, _MOST_SECONDS_TO_LIST
    ).collection
    assert collection is not None
    # Another release may lack one of the files. The rest are still worth running.
    files = [*collection.files, *(CollectedFile(path, uncollected=[path]) for path in absent)]
    return Collection(collection.root, request.configuration or collection.configuration, files)


def _jobs_of(file: CollectedFile, config: Config, shared: UnitTestSettings) -> Iterator[Job]:
    settings = replace(shared, file=file.path, sets_variables=file.sets_variables)
    left_out = SkipListedSettings()
    if file.skip_reason:
        yield Job(config, file.path, replace(shared, skip_reason=file.skip_reason))
    yield from (Job(config, node, settings) for node in file.tests)
    yield from (Job(config, node, replace(settings, is_uncollected=True)) for node in file.uncollected)
    yield from (Job(config, node, left_out) for node in file.deselected)


def _with_skip_entry(job: Job, skip_lists: SkipLists, unskip: bool) -> Job:
    entries = [entry for entry in skip_lists.matching(job.model) if entry.applies_on(job.config.device)]
    if not entries or not isinstance(job.settings, UnitTestSettings):
        return job
    return replace(job, settings=replace(job.settings, skip_entry=entries[0].description, unskip=unskip))


def unused_skips(selection: Selection, listed: Sequence[Job]) -> list[str]:
    return SkipLists.named(selection.skip_list).unused_by({job.model for job in listed})


def unused(selection: Selection) -> dict[str, str]:
    reasons = {} if selection.skip_list else {"unskip": "there is no --skip-list"}
    if not any(_harness_dir(suite, selection) for suite in selection.suites):
        reasons["harness_dir"] = "it is for the tests of Inductor and Triton"
    return reasons


def prepare(chosen: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    for suite in {job.settings_as(UnitTestSettings).shipped_suite for job in chosen if _needs_tree(job)}:
        SHIPPED[suite].tree(environment)


def _needs_tree(job: Job) -> bool:
    settings = job.settings_as(UnitTestSettings)
    return bool(settings.shipped_suite and not settings.root)


def batch(job: Job) -> str:
    settings = job.settings_as(UnitTestSettings)
    return _SKIPPED_BATCH if settings.is_skipped else f"{settings.root}/{settings.file}"


def launch(job: Job, environment: Environment) -> Launch:
    settings, device = job.settings_as(UnitTestSettings), job.config.device
    hash_seed = _hash_seed(environment)
    if settings.is_skipped:
        status = TEST_SKIPPED if settings.skip_reason else SKIP_LISTED
        skipped = UnitTestParameters(
            job.model, status=status, reason=settings.skip_reason or settings.skip_entry
        )
        return Launch(
            NAME, vars(skipped), uses_inductor=False, variables=settings.variables, import_variables=hash_seed
        )
    shipped = SHIPPED.get(settings.shipped_suite)
    parameters = UnitTestParameters(
        job.model,
        str(shipped.tree(environment)) if shipped and not settings.root else settings.root,
        settings.configuration,
        settings.file,
        [*(shipped.arguments_on(device) if shipped else ()), *settings.arguments],
        is_tree_shared=not settings.root,
    )
    return Launch(
        NAME,
        vars(parameters),
        imports=environment.imports and ("torch", *environment.imports),
        preload=("torch", "pytest"),
        variables={**hash_seed, **(variables_on(device) if shipped else {}), **settings.variables},
        import_variables=hash_seed,
        new_interpreter=settings.sets_variables,
    )


def typical_job(selection: Selection, target: Target) -> Job:
    config = Config(target.stack, NAME, "", "", target.gpu.device, ACCURACY)
    return Job(config, NAME, UnitTestSettings(variables=dict(selection.variables)))


HARNESS = Harness(
    name=NAME,
    options=frozenset({"harness_args", "harness_dir", "skip_list", "unskip", "keyword"}),
    defaults=PlanOptions(timeout=600.0),
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    prepare=prepare,
    unused=unused,
    batch=batch,
    is_path=lambda suite: suite not in SHIPPED,
    typical_job=typical_job,
    unused_skips=unused_skips,
)
