"""The task that compares a change with its base."""

from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.arguments import DryRunArguments, JsonArguments, optional, repeated
from inductor_rig.cli.commands import command, print_json, print_notes
from inductor_rig.cli.github_actions import tell_verdict
from inductor_rig.cli.options.gate import RuleArguments
from inductor_rig.cli.options.jobs import ExplainingArguments, ModelArguments, NarrowingArguments
from inductor_rig.cli.parsers import absolute_path
from inductor_rig.cli.tasks.running import conclude, showing_failed_build
from inductor_rig.errors import ExitCode, InputError

if TYPE_CHECKING:
    from inductor_rig.workflows.pr.sides import Sides


class PrArguments(ModelArguments, RuleArguments, ExplainingArguments, JsonArguments, DryRunArguments):
    component = optional(
        "The component that the refs or the patch change. For --patch, by default torch.", str
    )
    base_ref = optional("The branch or commit that the pull request is to go into.", str)
    head_ref = optional("The pull request's commit, or pull/N/head.", str)
    patch = repeated("Compare the stack with and without this diff. A wheel needs no build.", absolute_path)
    base_stack = RuleArguments.base_stack.with_help(
        "Compare --stack with this name, file, or member of the same matrix. --set leaves it alone."
    )
    body = optional(
        "A file with the pull request's body. Default: with refs the GitHub event's, else ALL.", Path
    )
    scenario = NarrowingArguments.scenario

    def sides(self) -> "Sides":
        from inductor_rig.stacks.spec.schema import TORCH
        from inductor_rig.workflows.pr.sides import TwoRefs, TwoStacks, WithPatches

        ways = [bool(self.base_ref or self.head_ref), bool(self.patch), bool(self.base_stack)]
        if sum(ways) != 1:
            raise InputError(
                "pr needs one change to compare.",
                "Give --component with --base-ref and --head-ref, or --patch FILE, or --base-stack NAME.",
            )
        if self.patch:
            return WithPatches(self.component or TORCH, self.patch)
        if self.base_stack:
            if self.component:
                print_notes(["--component has no effect with --base-stack."])
            return TwoStacks(self.base_stack)
        if not (self.component and self.base_ref and self.head_ref):
            raise InputError("--component, --base-ref and --head-ref go together.", "Give all three.")
        return TwoRefs(self.component, self.base_ref, self.head_ref)


@command
def pr(arguments: PrArguments) -> ExitCode:
    """Compare a pull request, a patch or a stack with its base: accuracy, and timings in alternation."""
    from inductor_rig.cli.output.plans import show_forecast
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.results.records import ACCURACY, PERFORMANCE
    from inductor_rig.workflows.pr import comparing
    from inductor_rig.workflows.pr.directives import EVERYTHING, PrDirectives, directives_in, read_body

    sides = arguments.sides()
    # The event may be that of some other pull request, whose silence must not turn this comparison off.
    body = read_body(arguments.body) if arguments.body or arguments.head_ref else None
    directives = PrDirectives((EVERYTHING,)) if body is None else directives_in(body)
    progress = TerminalProgress(arguments.json)
    if not (directives.inductor or directives.torchbench):
        progress.say(
            "The body has no line that begins with RUN_INDUCTOR: or RUN_TORCHBENCH:, so nothing is run."
        )
        tell_verdict("not asked", "The body asks for no run.")
        if arguments.json:
            print_json({"configs": [], "verdict": "not asked"})
        return ExitCode.OK
    scenarios = (ACCURACY,) if arguments.scenario == ACCURACY else (ACCURACY, PERFORMANCE)
    run_options = arguments.run_options(*scenarios)
    pr_spec = comparing.validate_pr(run_options, sides, directives, progress)
    if arguments.dry_run:
        show_forecast(pr_spec.listed(progress.say), arguments.json)
        return ExitCode.OK
    with showing_failed_build(arguments):
        gate_report = comparing.run(pr_spec, progress)
    code = conclude(gate_report, arguments, arguments.json, arguments.explain, arguments.explain_limit)
    progress.say(f"For a comment: {gate_report.run.path / comparing.COMMENT}")
    return code
