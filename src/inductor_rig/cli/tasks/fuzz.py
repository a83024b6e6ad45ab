"""The task that runs random programs."""

from dataclasses import replace
from typing import Any

from inductor_rig.cli.arguments import Group, Option, optional
from inductor_rig.cli.commands import command
from inductor_rig.cli.options.jobs import ModelArguments, RunArguments
from inductor_rig.cli.parsers import whole_number
from inductor_rig.cli.tasks.running import start
from inductor_rig.errors import ExitCode


class FuzzArguments(RunArguments, group=Group.JOBS):
    plan = RunArguments.plan.with_help("A plan in plans.toml. Default: fuzz.")
    programs = optional("How many programs to run. Default: 400.", whole_number(1))
    budget = RunArguments.budget.with_help("Start programs for this long, such as 10m.")
    seed = optional("Which programs: the same on every stack, backend and host. Default: 0.", whole_number(0))
    operators = optional("A TOML file of your own operators, to add to the shipped ones.", str)
    models = RunArguments.models.with_help("Only these programs or accepted causes, by commas.")
    skip = RunArguments.skip.with_help("Leave these programs or accepted causes out, by commas.")
    timeout = RunArguments.timeout.with_help("Seconds after which a program is a hang. Default: 180.")
    shapes = ModelArguments.shapes.with_help(
        "dynamic opens the sizes of every program, and not only of some."
    )
    backend = ModelArguments.backend
    compile_modes = ModelArguments.compile_modes
    cudagraphs = ModelArguments.cudagraphs.with_help("CUDA graphs for some programs: on (default) or off.")

    def selecting_options(self) -> list[Option[Any]]:
        own = FuzzArguments
        compiling: list[Option[Any]] = [own.shapes, own.backend, own.compile_modes, own.cudagraphs]
        return [*super().selecting_options(), own.programs, own.seed, own.operators, *compiling]


@command
def fuzz(arguments: FuzzArguments) -> ExitCode:
    """Check random programs against eager, and cut each failure down to a cause of a few lines."""
    from inductor_rig.results.records import ACCURACY

    run_options = arguments.run_options(ACCURACY)
    given = {**run_options.given, "harness": "fuzz"}
    return start(replace(run_options, given=given, plan=run_options.plan or "fuzz"), arguments)
