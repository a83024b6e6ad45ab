"""The options that choose jobs: new ones from a plan, or some of a stored run's."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inductor_rig.cli.arguments import (
    Arguments,
    DryRunArguments,
    Group,
    JsonArguments,
    Option,
    merged,
    optional,
    repeated,
    switch,
)
from inductor_rig.cli.choices import COMPILE_MODES, DTYPES, MODES, SCENARIOS
from inductor_rig.cli.options.gate import RuleArguments
from inductor_rig.cli.options.machine import DeviceArguments
from inductor_rig.cli.parsers import (
    absolute_path,
    comma_list,
    folder_name,
    name_list,
    one_of,
    positive_number,
    some_of,
    whole_number,
)

if TYPE_CHECKING:
    from inductor_rig.results.records import Job
    from inductor_rig.results.runs import Run
    from inductor_rig.workflows.new_run import RunOptions


DEFAULT_EXPLAIN_LIMIT = 600.0

SELECTION_FIELDS = {"suite": "suites", "env": "variables", "configs": "launch_configs"}
"""The fields of a `Selection` that are not named as their options are."""


def _duration(text: str) -> float:
    from inductor_rig.validation import seconds_in

    return seconds_in(text)


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.strip().partition("/")
    if not (index.isdecimal() and count.isdecimal() and len(text) < 20 and int(index) < int(count)):
        raise ValueError("I/N with I from 0 to N-1, such as 0/4")
    return int(index), int(count)


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError:
        raise ValueError("arguments whose quotes are closed") from None


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError("NAME=VALUE")
    if name.endswith(("_VISIBLE_DEVICES", "_AFFINITY_MASK")):
        raise ValueError("--gpus or --device instead, as each job's mask is the engine's to set")
    return name, value


def _is_on(text: str) -> bool:
    return one_of("setting", "on", "off")(text) == "on"


class SelectingArguments(DeviceArguments, group=Group.JOBS):
    """The options of every task that plans new jobs."""

    plan = optional("A plan in plans.toml. Default: nightly with GPUs, smoke without.", str)
    suite = optional(
        "Suites, by commas: huggingface, timm_models, llm, lowbit, hub, miscompiles, torchbench or FILE.py.",
        comma_list,
    )
    models = merged("Only these models, separated by commas.", name_list)
    skip = merged("Leave these models or globs out of the plan, separated by commas.", name_list)
    budget = optional("Run only the most telling jobs that fit this time, such as 10m.", _duration)
    harness_args = optional(
        "More arguments for the outside harness or pytest, as one string.",
        _words,
        takes_flags=True,
        group=Group.COMPILER,
    )
    env = repeated("NAME=VALUE, set for every job. Repeatable.", _variable, group=Group.COMPILER)
    out = optional(
        "The folder for the run, new or empty. Default: a new one in reports/.", Path, group=Group.OUTPUT
    )

    def selecting_options(self) -> list[Option[Any]]:
        """The options that set a field of the `Selection`."""
        own = SelectingArguments
        return [own.suite, own.models, own.skip, own.budget, own.harness_args, own.env, own.timeout]

    def run_options(self, *scenarios: str) -> "RunOptions":
        from inductor_rig.results.rules import Rules
        from inductor_rig.workflows.new_run import RunOptions

        rules = self.rules() if isinstance(self, RuleArguments) else Rules()
        given: dict[str, Any] = {"scenarios": scenarios, "rules": rules}
        for option in self.given_among(*self.selecting_options()):
            given[SELECTION_FIELDS.get(option.name, option.name)] = self.value_of(option)
        return RunOptions(self.machine_options(), given, self.plan, self.out)


class ConfigArguments(SelectingArguments, group=Group.JOBS):
    """The options that kernels have in common with models."""

    dtypes = optional("Any of {choices}, separated by commas.", DTYPES.some, choices=DTYPES.names)
    modes = optional("Any of {choices}, separated by commas.", MODES.some, choices=MODES.names)
    harness_dir = optional(
        "The outside harness's folder, instead of a checkout.", absolute_path, group=Group.COMPILER
    )

    def selecting_options(self) -> list[Option[Any]]:
        return [*super().selecting_options(), *ConfigArguments.own_options()]


class ModelArguments(ConfigArguments, group=Group.JOBS):
    shapes = optional("static (default), dynamic, or static,dynamic.", some_of("shape", "static", "dynamic"))
    compile_modes = optional(
        "Any of {choices}, separated by commas.",
        COMPILE_MODES.some,
        choices=COMPILE_MODES.names,
        group=Group.COMPILER,
    )
    cudagraphs = optional("CUDA graphs: on (default) or off.", _is_on, group=Group.COMPILER)
    freezing = switch("Let Inductor treat the weights as constants in inference.", group=Group.COMPILER)
    deterministic = optional(
        "Use torch's deterministic algorithms in accuracy jobs: on or off (default).",
        one_of("setting", "on", "off"),
        group=Group.COMPILER,
    )
    backend = optional(
        "A torch.compile backend, or FILE.py:FUNCTION. Default: inductor.", str, group=Group.COMPILER
    )
    batch_size = optional(
        "The batch size at which the shipped models are timed. Default: upstream's.", whole_number(1)
    )
    trust_remote_code = switch("Let a model of the hub suite run the Python code that comes with it.")
    audit = optional(
        "Judge each generated kernel alone: on (default), report, which never fails a job, or off.",
        one_of("audit", "on", "report", "off"),
    )
    record = optional(
        "Add each distinct Triton kernel to the corpus in this folder, for replay.", folder_name
    )
    harness = optional(
        "builtin (default), upstream, or scripts for a folder of them. For pr and bisect, any kind of job.",
        str,
        group=Group.COMPILER,
    )

    def selecting_options(self) -> list[Option[Any]]:
        return [*super().selecting_options(), *ModelArguments.own_options()]


class RunArguments(SelectingArguments, RuleArguments, JsonArguments, DryRunArguments):
    """The options of the tasks that start a run on one plan and judge it."""

    shard = optional("Run only part I of N, as I/N, counted from 0.", _shard, group=Group.JOBS)
    list_jobs = switch(
        "Only print the names that --models takes. It builds the stack if need be.", group=Group.JOBS
    )

    def selecting_options(self) -> list[Option[Any]]:
        return [*super().selecting_options(), RunArguments.shard]


class NarrowingArguments(Arguments, group=Group.JOBS):
    """The options that choose among the jobs of a stored run."""

    models = SelectingArguments.models
    suite = SelectingArguments.suite.with_help("Only these suites of the run, by commas.")
    dtypes = ConfigArguments.dtypes
    modes = ConfigArguments.modes
    scenario = optional(
        "accuracy (default) or performance. pr does both unless given accuracy.",
        SCENARIOS.one,
    )
    variant = optional("Only this variant of a stored run, such as dynamic, or `default`.", str)
    device = replace(
        DeviceArguments.device, help="Only these devices of the run, by commas.", group=Group.JOBS
    )

    def chosen_in(self, run: "Run") -> "list[Job]":
        from inductor_rig.workflows.resume import chosen_jobs

        suites = {config.suite for config in run.by_config}
        narrowing = {
            # A suite may also be named by its file, as when it was run.
            "suite": [suite if suite in suites else Path(suite).stem for suite in self.suite or ()],
            "dtype": self.dtypes or (),
            "mode": self.modes or (),
            "scenario": [self.scenario] if self.scenario else (),
            "variant": ["" if self.variant == "default" else self.variant] if self.variant else (),
            "device": self.device or (),
        }
        return chosen_jobs(run, self.models, narrowing)


class ExplainingArguments(Arguments, group=Group.OUTPUT):
    """The options with which a running task explains its own failures."""

    explain = switch("Explain the new failures at once, as the explain task does.")
    explain_limit = optional(
        f"Seconds that --explain may take. Default: {DEFAULT_EXPLAIN_LIMIT:g}.", positive_number
    )
