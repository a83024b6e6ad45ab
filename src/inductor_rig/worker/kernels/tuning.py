"""Tune, cool down, record: keeping the autotuners of Triton and Helion in the first of the three."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Callable, Iterator

from ..job import RunningJob
from ..patches import note_unpatched, within, wrapped
from ..protocol import CoolDown
from .interpreter import interpreting

# These are private to Triton and Helion and vary between their versions, so each is wrapped where it exists.
_TRITON_TRIAL = "triton.runtime.autotuner:Autotuner._bench"
_TRITON_COMPILING = ("triton.compiler:compile", "triton.runtime.build:_build")
_TRITON_TIMER = "triton.testing:do_bench"
_HELION_CACHE = "helion.autotuner.base_cache:AutotuneCacheBase.autotune"
_TRIAL_MILLISECONDS = {"warmup": 5, "rep": 20}


class TunedAgain(RuntimeError):
    def __init__(self) -> None:
        super().__init__("a kernel was tuned again in the recorded pass")


@contextlib.contextmanager
def tuning(job: RunningJob, helion: bool = False) -> Iterator[None]:
    os.environ.setdefault("TRITON_CACHE_AUTOTUNING", "1")
    with contextlib.ExitStack() as patches:
        if job.device == "cpu":
            # The interpreter has no timer, so every configuration ties and the first one is taken.
            patches.enter_context(wrapped(_TRITON_TRIAL, lambda *_, **__: [0.0, 0.0, 0.0]))
            patches.enter_context(interpreting())
        if helion:
            # Helion's runner forces tuning, which would pass over the cache.
            patches.enter_context(wrapped(_HELION_CACHE, lambda autotune, cache, **_: autotune(cache)))
        yield


@contextlib.contextmanager
def beside_other_jobs(job: RunningJob) -> Iterator[None]:
    """Let other jobs have the GPU while Triton compiles, as it does in a configuration's first trial."""

    def time_once_compiled(timer: Callable[..., Any], call: Any, *args: Any, **kwargs: Any) -> Any:
        call()
        return timer(call, *args, **(kwargs if args else {**_TRIAL_MILLISECONDS, **kwargs}))

    with contextlib.ExitStack() as patches:
        for target in _TRITON_COMPILING:
            patches.enter_context(wrapped(target, within(job.gpu_lock.away)))
        patches.enter_context(wrapped(_TRITON_TIMER, time_once_compiled))
        yield


@contextlib.contextmanager
def recording(job: RunningJob, helion: bool = False) -> Iterator[None]:
    """Have the GPU alone, let it cool, and raise `TunedAgain` from whatever then tries to tune."""

    def refuse(*_: Any, **__: Any) -> None:
        raise TunedAgain

    def cached(_autotune: Any, cache: Any, **_: Any) -> Any:
        if (config := cache.get()) is None:
            raise TunedAgain
        return config

    with job.gpu_lock.alone(), wrapped(_TRITON_TRIAL, refuse) as found:
        if not found and job.device != "cpu":
            note_unpatched(job.report, _TRITON_TRIAL)
        wanted = CoolDown.of(job.parameters)
        job.cool_down(wanted.celsius, wanted.seconds)
        with wrapped(_HELION_CACHE, cached) if helion else contextlib.nullcontext(True) as found:
            if not found:
                note_unpatched(job.report, _HELION_CACHE)
            yield
