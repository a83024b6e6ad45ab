"""The task that runs unit tests."""

from dataclasses import replace
from typing import Any

from inductor_rig.cli.arguments import Group, Option, merged, optional, switch
from inductor_rig.cli.commands import command
from inductor_rig.cli.options.jobs import ConfigArguments, RunArguments
from inductor_rig.cli.parsers import comma_list
from inductor_rig.cli.tasks.running import start
from inductor_rig.errors import ExitCode, InputError


class UnitTestArguments(RunArguments, group=Group.JOBS):
    plan = RunArguments.plan.with_help("A plan in plans.toml, such as inductor-tests or opinfo.")
    suite = RunArguments.suite.with_help(
        "By commas: folders, files, inductor_tests, intel_inductor_tests, triton_tests or opinfo."
    )
    models = RunArguments.models.with_help("Only these node ids or globs, by commas.")
    skip = RunArguments.skip.with_help("Leave these node ids or globs out of the plan, by commas.")
    harness_args = RunArguments.harness_args.with_help("More arguments for pytest, as one string.")
    harness_dir = ConfigArguments.harness_dir.with_help(
        "A checkout of PyTorch or Triton, instead of fetching the stack's commit."
    )
    keyword = optional("Only the tests that match this expression, as pytest's -k.", str, short="-k")
    skip_list = merged(
        "A skip list of Intel's Triton, torch-xpu-ops or PyTorch, or a folder of them.",
        comma_list,
    )
    unskip = switch("Run the tests on the skip list too, and name those that pass.")

    def selecting_options(self) -> list[Option[Any]]:
        own = UnitTestArguments
        return [*super().selecting_options(), own.harness_dir, own.keyword, own.unskip]


@command
def unit_tests(arguments: UnitTestArguments) -> ExitCode:
    """Run pytest or unittest files inside a stack, on every GPU at once, with a result for each test."""
    from inductor_rig.results.records import ACCURACY

    if not (arguments.suite or arguments.plan):
        raise InputError("--suite is required.", "Give it a folder or a file of tests, or opinfo.")
    run_options = arguments.run_options(ACCURACY)
    given = {**run_options.given, "harness": "unit_tests"}
    if arguments.skip_list:
        given["skip_list"] = ",".join(arguments.skip_list)
    return start(replace(run_options, given=given, plan=run_options.plan or "unit-tests"), arguments)
