"""What the options of `repro` change about the jobs of a stored run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from inductor_rig.devices.discovery import host_cpu
from inductor_rig.errors import InputError
from inductor_rig.results.records import ACCURACY, PERFORMANCE, Job
from inductor_rig.results.run_secrets import hidden
from inductor_rig.results.settings import FuzzSettings, ModelSettings
from inductor_rig.results.variants import with_words
from inductor_rig.suites.compile_modes import COMPILE_MODES, why_impossible
from inductor_rig.suites.models import builtin, upstream
from inductor_rig.suites.selection import Target, compiler_words, variant_of
from inductor_rig.worker.protocol import DEFAULT_MODE, EXPORT


@dataclass(frozen=True)
class JobChanges:
    """Each field is the option of the same name, and is empty where the run's own setting stays."""

    backend: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    compile_modes: tuple[str, ...] = ()
    audit: str | None = None
    batch_size: int | None = None

    def applied_to(self, jobs: Sequence[Job]) -> tuple[list[Job], list[str]]:
        """The jobs under the variants that a run with these options would have, and notes."""
        changed = [self._with_settings(job) for job in self._in_compile_modes(jobs)]
        reasons = [_why_impossible(job) for job in changed]
        notes = list(dict.fromkeys([*filter(None, reasons), *self._unused(changed)]))
        if all(reasons):
            raise InputError("None of these jobs can exist.", " ".join(notes))
        return list(dict.fromkeys(job for job, why in zip(changed, reasons, strict=True) if not why)), notes

    def _in_compile_modes(self, jobs: Sequence[Job]) -> Iterator[Job]:
        """The run's own jobs of each mode, or, where it has none, all of them compiled that way."""
        if not self.compile_modes:
            yield from jobs
        for name in self.compile_modes:
            own = [job for job in jobs if _compile_mode_of(job) == name]
            yield from own or (_in_compile_mode(job, name) for job in jobs)

    def _with_settings(self, job: Job) -> Job:
        settings = job.settings
        if isinstance(settings, ModelSettings):
            settings = self._model_settings(job)
        elif self.backend and isinstance(settings, FuzzSettings):
            backend = builtin.checked_backend(self.backend, Target(job.config.stack, host_cpu()))
            settings = replace(settings, options=replace(settings.options, backend=backend))
        elif self.backend:
            settings = upstream.with_backend(job, self.backend)
        if not (self.backend or self.variables):
            return replace(job, settings=settings)
        variables = {**settings.variables, **dict(self.variables)}
        changed = replace(job, settings=hidden(replace(settings, variables=variables)))
        if _is_builtin(job):
            return _renamed(changed)
        if isinstance(settings, FuzzSettings):
            return _with_variant(changed, variant_of(settings.options, variables))
        old = compiler_words(upstream.backend_of(job), job.settings.variables)
        new = compiler_words(upstream.backend_of(changed), variables)
        return _with_variant(changed, with_words(job.config.variant, old, new))

    def _model_settings(self, job: Job) -> ModelSettings:
        settings = job.settings_as(ModelSettings)
        options, recipe = settings.options, settings.recipe
        if self.audit and _has_audit(job):
            options = replace(options, audit=self.audit)
        if self.backend:
            backend = builtin.checked_backend(self.backend, Target(job.config.stack, host_cpu()))
            options = replace(options, backend=backend)
        if self.batch_size and _has_batch_size(job):
            recipe = replace(recipe, batch=self.batch_size)
        return replace(settings, options=options, recipe=recipe)

    def _unused(self, jobs: Sequence[Job]) -> Iterator[str]:
        if self.audit and not any(map(_has_audit, jobs)):
            yield "--audit has no effect: it is for the accuracy jobs of the built-in harness."
        if self.batch_size and not any(map(_has_batch_size, jobs)):
            yield "--batch-size has no effect: it is for the timed jobs of the shipped models."


def _is_builtin(job: Job) -> bool:
    return isinstance(job.settings, ModelSettings)


def _has_audit(job: Job) -> bool:
    return _is_builtin(job) and job.config.scenario == ACCURACY


def _has_batch_size(job: Job) -> bool:
    takes_batch_size = isinstance(job.settings, ModelSettings) and job.settings.recipe.batch is not None
    return takes_batch_size and job.config.scenario == PERFORMANCE


def _compile_mode_of(job: Job) -> str:
    if isinstance(job.settings, ModelSettings):
        return job.settings.options.compile_mode
    # An outside harness's job has it only in its variant.
    words = job.config.variant.partition("backend_")[0]
    return next(
        (name for name, mode in COMPILE_MODES.items() if mode.variant and mode.variant in words), DEFAULT_MODE
    )


def _in_compile_mode(job: Job, name: str) -> Job:
    if not _is_builtin(job):
        raise InputError(
            f"The run has no {name} job of {job.model}, and only the built-in harness's jobs can become one.",
            f"Start a new run with --compile-modes {name}.",
        )
    settings = job.settings_as(ModelSettings)
    old = settings.options
    wants_cudagraphs = old.cudagraphs or not COMPILE_MODES[old.compile_mode].cudagraphs
    options = replace(
        old,
        compile_mode=name,
        cudagraphs=wants_cudagraphs and COMPILE_MODES[name].cudagraphs,
        freezing=old.freezing and name != EXPORT,
    )
    return _renamed(replace(job, settings=replace(settings, options=options)))


def _why_impossible(job: Job) -> str:
    if not isinstance(job.settings, ModelSettings):
        return ""
    reason = why_impossible(job.config.mode, job.settings.options)
    if reason or job.settings.recipe.is_users_own:
        return reason
    return builtin.why_not_exported(job.config.suite, job.model, job.settings.options)


def _renamed(job: Job) -> Job:
    settings = job.settings_as(ModelSettings)
    return _with_variant(job, variant_of(settings.options, settings.variables), settings.recipe.phase or "")


def _with_variant(job: Job, *words: str) -> Job:
    return replace(job, config=replace(job.config, variant="_".join(filter(None, words))))
