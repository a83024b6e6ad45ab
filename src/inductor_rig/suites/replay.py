"""The replay harness: each kernel of a corpus is a job, for this GPU or for each target."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from inductor_rig.devices.gpus import CPU
from inductor_rig.errors import InputError
from inductor_rig.files import MIB
from inductor_rig.locations import WORKER
from inductor_rig.programs import ask
from inductor_rig.results.records import ACCURACY, Config, Job
from inductor_rig.results.settings import ReplaySettings, ResourceEstimate
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.kernels.configs import require_own_suite
from inductor_rig.suites.launch import GIB, Launch
from inductor_rig.suites.selection import PlanOptions, Selection, Target, compiler_words
from inductor_rig.worker.corpus.protocol import (
    CHOSEN_CONFIG,
    TARGET,
    Corpus,
    CorpusError,
    Index,
    IndexedKernel,
    ReplayParameters,
)

NAME = "replay"

_LONGEST_NAME = 80
_SECONDS_TO_COMPILE = 0.35
_MEMORY_FACTOR = 20
"""The reference holds a kernel's tensors, and what lies between them, in float64."""
_TARGET_CHECK = WORKER.parent / "checks" / "known_target.py"
_UNKNOWN_TARGET = re.compile(
    r"is not defined for option 'gpu-name'|unsupported target: |not a recognized processor"
)
"""The words of ptxas, of Triton's backend for AMD, and of LLVM."""


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except CorpusError as error:
        raise InputError(str(error), "Copy the corpus again, or record into a new folder.") from error


def begin_corpus(folder: str) -> None:
    """Make the folder an empty corpus, unless it is a whole one already."""
    with _refusing_damage():
        try:
            Corpus(Path(folder)).create()
        except OSError as error:
            raise InputError(
                f"Cannot record in {folder}: {error.strerror}.", "Give another folder."
            ) from error


def index_of(folder: str) -> Index:
    with _refusing_damage():
        return Corpus(Path(folder)).whole_index()


def job_name(key: str, kernel: IndexedKernel) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', kernel.name)[:_LONGEST_NAME]}_{key}"


def is_added_to(selection: Selection) -> bool:
    """Whether a plan of models also replays a corpus. It does once the folder that it names is there."""
    is_narrowed = bool(selection.left_out.models) or "suite" in selection.left_out.only
    if selection.harness == NAME or is_narrowed or ACCURACY not in selection.scenarios:
        return False
    # A link to a share that is not mounted must not turn the replay off without a word.
    return bool(selection.corpus and os.path.lexists(selection.corpus))


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    # A GPU's torch brings its own Triton. With the main job's packages, both share one environment.
    return ("triton_interpreter",) if selection.device == CPU else ("huggingface",)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    require_own_suite(suite, NAME)
    if not selection.corpus:
        raise InputError("--corpus is required.", "Give the folder that accuracy --record has filled.")
    if ACCURACY not in selection.scenarios:
        raise InputError("A corpus has no performance jobs.", "Use replay, which times it with --base-stack.")
    for name in selection.targets:
        if not TARGET.fullmatch(name):
            raise InputError(f"{name[:80]!r} is not a target.", "Give one such as sm_90 or gfx942.")
        if target.environment:
            _require_known_target(name, target.environment)
    folder = str(Path(selection.corpus).resolve())
    if not (kernels := index_of(folder).kernels):
        raise InputError(f"The corpus {folder} is empty.", "Record jobs that launch Triton kernels into it.")
    device, is_chosen = target.gpu.device, selection.launch_configs == CHOSEN_CONFIG
    is_timed = bool(selection.rules.base) and device != CPU and not selection.targets
    listed = []
    for architecture in selection.targets or ("",):
        words = [
            architecture,
            CHOSEN_CONFIG * is_chosen,
            *compiler_words("inductor", dict(selection.variables)),
        ]
        config = Config(target.stack, NAME, "", "", device, ACCURACY, "_".join(filter(None, words)))
        for key, kernel in sorted(kernels.items()):
            records = tuple(digest for _, digest in sorted(kernel.records.items()))
            parameters = ReplayParameters(
                folder, key, records, selection.launch_configs, architecture, is_timed
            )
            settings = ReplaySettings(replay=parameters, demand=_estimate(kernel, parameters))
            listed.append(Job(config, job_name(key, kernel), settings))
    return listed


def _require_known_target(name: str, environment: Environment) -> None:
    """Refuse a target at which every kernel would fail. Any other failure is for the jobs to report."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {**environment.variables, "TRITON_CACHE_DIR": cache, "TRITON_INTERPRET": "0"}
        reply = ask([environment.python, _TARGET_CHECK, name], variables)
    if not reply.ok and _UNKNOWN_TARGET.search(reply.text + reply.complaint):
        raise InputError(
            f"The Triton of the stack {environment.record.name} does not know the target {name}.",
            "Give one such as sm_90 or gfx942, or use a newer Triton.",
        )


def _estimate(kernel: IndexedKernel, wanted: ReplayParameters) -> ResourceEstimate:
    configs = 1 if wanted.configs == CHOSEN_CONFIG else kernel.configs
    # The small term keeps a kernel beside its twin on another stack, so that the two are timed in turn.
    seconds = configs * _SECONDS_TO_COMPILE + kernel.memory / (8 * GIB)
    on_gpu = 0 if wanted.target else (768 if wanted.timed else 256) * MIB + _MEMORY_FACTOR * kernel.memory
    return ResourceEstimate(seconds, GIB + 2 * kernel.memory, on_gpu)


def prepare(chosen: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    """Refuse a corpus that has been damaged since the jobs were listed, as before a resume."""
    for folder in {job.settings_as(ReplaySettings).replay.corpus for job in chosen}:
        index_of(folder)


def launch(job: Job, environment: Environment) -> Launch:
    wanted = job.settings_as(ReplaySettings).replay
    # Triton reads it when it is imported.
    interpreter = {"TRITON_INTERPRET": str(int(job.config.device == CPU and not wanted.target))}
    return Launch(
        NAME,
        vars(wanted),
        imports=("torch", *environment.imports),
        uses_inductor=False,
        variables={**job.settings.variables, **interpreter},
        import_variables=interpreter,
    )


HARNESS = Harness(
    name=NAME,
    options=frozenset({"corpus", "launch_configs", "targets"}),
    defaults=PlanOptions(suites=(NAME,), timeout=300.0),
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    prepare=prepare,
    batch=lambda job: None if job.settings_as(ReplaySettings).explain else NAME,
)
