"""The task that compares a pull request with its merge base."""

from dataclasses import replace
from pathlib import Path

from inductor_rig.cli.arguments import DryRunArguments, JsonArguments, optional, required
from inductor_rig.cli.commands import command, print_json
from inductor_rig.cli.github_actions import tell_verdict
from inductor_rig.cli.options.gate import RuleArguments
from inductor_rig.cli.options.jobs import ExplainingArguments, ModelArguments, NarrowingArguments
from inductor_rig.cli.tasks.running import conclude, show_forecast, showing_failed_build
from inductor_rig.errors import ExitCode


class PrArguments(ModelArguments, RuleArguments, ExplainingArguments, JsonArguments, DryRunArguments):
    component = required("The component of the stack that changed, such as triton.", str)
    base_ref = required("The branch or commit that the pull request is to go into.", str)
    head_ref = required("The pull request's commit, or pull/N/head.", str)
    body = optional("A file with the pull request's body. Default: the GitHub event's, else run ALL.", Path)
    scenario = NarrowingArguments.scenario


@command
def pr(arguments: PrArguments) -> ExitCode:
    """Compare a pull request with its merge base: accuracy, and timings in alternation."""
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.results.records import ACCURACY, PERFORMANCE
    from inductor_rig.workflows.pr import comparing
    from inductor_rig.workflows.pr.directives import EVERYTHING, PrDirectives, directives_in, read_body

    body = read_body(arguments.body)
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
    refs = (arguments.base_ref, arguments.head_ref)
    pr_spec = comparing.validate_pr(run_options, arguments.component, *refs, directives, progress)
    if arguments.dry_run:
        show_forecast(replace(pr_spec.spec, plan=pr_spec.plan({})), arguments.json)
        return ExitCode.OK
    with showing_failed_build(arguments):
        gate_report = comparing.run(pr_spec, progress)
    code = conclude(gate_report, arguments, arguments.json, arguments.explain, arguments.explain_limit)
    progress.say(f"For a comment: {gate_report.run.path / comparing.COMMENT}")
    return code
