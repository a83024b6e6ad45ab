"""The settings of this process that a reproducer has to repeat, as lines of Python."""

from __future__ import annotations

import ast
import contextlib
import importlib
from dataclasses import dataclass

import torch

from .. import torch_names
from ..job import RunningJob

_CONFIGS = (
    torch_names.DYNAMO_CONFIG.path,
    torch_names.AUTOGRAD_CONFIG.path,
    torch_names.INDUCTOR_CONFIG.path,
)
# The job sets these for its own bookkeeping, and they do not change what is computed.
_IRRELEVANT = ("cache", "compile_threads", "intermediate_hooks", "suppress_errors", "recompile_limit")
# Without these, eager and compiled results differ for good reasons.
_FOR_FAIRNESS = ("fallback_random",)


@dataclass(frozen=True)
class Setting:
    code: str
    undo: str = ""
    """Empty for a setting that must stay."""


def current_settings(job: RunningJob) -> list[Setting]:
    settings = [setting for name in _CONFIGS for setting in _changed_in(name)]
    if torch.are_deterministic_algorithms_enabled():
        switch = "torch.use_deterministic_algorithms({}, warn_only=True)"
        settings.append(Setting(switch.format(True), switch.format(False)))
    if job.report.details.templates:
        # The job has made Inductor use its templates, where a race might have chosen the library.
        templates = "CPP" if job.device == "cpu" else "TRITON"
        settings.append(Setting(f"{torch_names.GEMM_BACKENDS.dotted} = {templates!r}"))
    if job.device == "cpu":
        # The number of threads shapes Inductor's C++.
        settings.append(Setting(f"torch.set_num_threads({torch.get_num_threads()})"))
    elif job.device == "cuda":
        settings.append(Setting(f"torch.backends.cudnn.allow_tf32 = {torch.backends.cudnn.allow_tf32}"))
        settings.append(Setting(f"torch.backends.cudnn.deterministic = {torch.backends.cudnn.deterministic}"))
    return settings


def apply(code: str) -> None:
    exec(code, {"torch": torch})


def _changed_in(name: str) -> list[Setting]:
    config = importlib.import_module(name)
    settings = []
    if not hasattr(config, "codegen_config"):
        return []
    for line in config.codegen_config().splitlines():
        target, _, value = line.partition(" = ")
        key = target[len(name) + 1 :]
        # Anything but a literal, such as a custom pass, comes with the user's file that set it.
        with contextlib.suppress(ValueError, SyntaxError):
            default = getattr(getattr(config, "_config", {}).get(key), "default", NotImplemented)
            if ast.literal_eval(value) != default and not any(word in key for word in _IRRELEVANT):
                optional = default is not NotImplemented and key not in _FOR_FAIRNESS
                settings.append(Setting(line, f"{target} = {default!r}" if optional else ""))
    return settings
