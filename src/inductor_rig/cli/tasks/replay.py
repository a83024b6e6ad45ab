"""The task that checks a corpus of kernels on a stack."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from inductor_rig.cli.arguments import Group, Option, optional
from inductor_rig.cli.commands import command
from inductor_rig.cli.options.jobs import RunArguments, SelectingArguments
from inductor_rig.cli.parsers import comma_list, folder_name, one_of
from inductor_rig.cli.tasks.running import start
from inductor_rig.errors import ExitCode

if TYPE_CHECKING:
    from inductor_rig.analysis.gates.judge import GateReport
    from inductor_rig.workflows.new_run import RunOptions


class CorpusArguments(SelectingArguments, group=Group.JOBS):
    corpus = optional("The folder of kernels that accuracy --record has filled.", folder_name)
    configs = optional(
        "Each kernel's launch configs: all (default) that Inductor could choose, or the chosen one.",
        one_of("setting", "chosen", "all"),
    )
    targets = optional("Only compile, with no GPU, for these, by commas: sm_90,gfx942.", comma_list)

    def selecting_options(self) -> list[Option[Any]]:
        return [*super().selecting_options(), *CorpusArguments.own_options()]

    def for_replay(self, run_options: "RunOptions") -> "RunOptions":
        """The options as those of a replay. One that only compiles takes no GPU."""
        machine_options = run_options.machine_options
        if self.targets and not machine_options.gpus:
            machine_options = replace(machine_options, gpus="none")
        given = {**run_options.given, "harness": "replay"}
        return replace(
            run_options, machine_options=machine_options, given=given, plan=run_options.plan or "replay"
        )


class ReplayArguments(CorpusArguments, RunArguments):
    plan = RunArguments.plan.with_help("A plan in plans.toml that names the corpus.")
    suite = RunArguments.suite.with_help("replay, which is the only one.")
    models = RunArguments.models.with_help("Only these kernels or globs, by commas.")
    skip = RunArguments.skip.with_help("Leave these kernels or globs out, by commas.")


@command
def replay(arguments: ReplayArguments) -> ExitCode:
    """Check recorded Triton kernels on a stack, with no model, under every launch config."""
    from inductor_rig.results.records import ACCURACY

    def changes(gate_report: "GateReport") -> dict[str, Any]:
        from inductor_rig.cli.output.replay import show_kernel_changes
        from inductor_rig.workflows.replay import kernel_changes

        found = kernel_changes(gate_report)
        if not arguments.json:
            show_kernel_changes(found)
        return asdict(found)

    return start(arguments.for_replay(arguments.run_options(ACCURACY)), arguments, additions=changes)
