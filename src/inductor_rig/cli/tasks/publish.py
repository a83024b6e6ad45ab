"""The task that sends results to dashboards and storage."""

import re
import sys
from collections.abc import Callable
from functools import partial

from inductor_rig.cli.arguments import DryRunArguments, JsonArguments, optional, required, switch
from inductor_rig.cli.commands import command, print_json
from inductor_rig.cli.options.gate import ResultsArguments
from inductor_rig.cli.parsers import comma_list, one_of, whole_number
from inductor_rig.errors import ExitCode, InputError


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(expected)
        return text.strip()

    return parse


_repo = _matching(r"\w[\w.-]*/(?!\.+$)[\w.-]+", "OWNER/NAME")
_commit = _matching(r"\w[\w./+@~^-]{0,250}", "a commit")
_inner_path = _matching(r"(\w[\w .-]*/)*\w[\w.-]*\.js", "a path such as dev/bench/data.js")


class PublishArguments(ResultsArguments, DryRunArguments, JsonArguments):
    format = required(
        "v3, data-js, archive or bundle.", one_of("format", "v3", "data-js", "archive", "bundle")
    )
    to = required("A folder, s3://BUCKET/PREFIX, a git repository, or a bundle's file.", str)
    name = optional("The series or benchmark name. Default: the suite.", str)
    commit = optional("What was tested. Default: the tested checkout's commit, else torch's.", _commit)
    repo = optional("The commit's repository, as OWNER/NAME. Default: the workflow's.", _repo)
    only = optional("Only the configurations with all these words, as in cuda,training.", comma_list)
    head_branch = optional("v3: the branch that was tested. Default: the workflow's.", str)
    workflow_id = optional("v3: the id of the CI run. Default: the workflow's.", whole_number(1))
    job_id = optional("v3: the id of the CI job.", whole_number(1))
    allow_incomplete = switch("v3: upload to S3 though some jobs have no result, and never will.")
    branch = optional("data-js: the branch of the repository in --to. Default: gh-pages.", str)
    path = optional("data-js: the file on that branch. Default: dev/bench/data.js.", _inner_path)
    # Fewer than a gate looks at, and a regression would become the baseline sooner.
    keep = optional("data-js: drop all but this many latest entries, 30 or more.", whole_number(30))
    include_pr = switch("data-js: add the run of a pull request or a side branch too.")


def _refuse_other_formats_options(arguments: PublishArguments) -> None:
    own = PublishArguments
    takers = [
        (("v3", "data-js"), arguments.given_among(own.commit, own.repo, own.only)),
        (("v3",), arguments.given_among(own.head_branch, own.workflow_id, own.job_id, own.allow_incomplete)),
        (("data-js",), arguments.given_among(own.branch, own.path, own.keep, own.include_pr)),
    ]
    for formats, given in takers:
        if given and arguments.format not in formats:
            raise InputError(
                f"{given[0].flag} does not apply to --format {arguments.format}.", "Leave it out."
            )


@command
def publish(arguments: PublishArguments) -> ExitCode:
    """Send a run to PyTorch's benchmark database, a data.js history or storage, or bundle it."""
    from inductor_rig.publishing.origin import Origin
    from inductor_rig.reporting.text import one_line
    from inductor_rig.workflows import publish as workflow

    _refuse_other_formats_options(arguments)
    origin = Origin(
        commit=arguments.commit or "",
        repo=arguments.repo or "",
        head_branch=arguments.head_branch or "",
        workflow_id=arguments.workflow_id or 0,
        job_id=arguments.job_id or 0,
    )
    publication = workflow.Publication(
        format=arguments.format,
        to=arguments.to,
        sources=arguments.run_paths(),
        origin=origin,
        name=arguments.name,
        only=arguments.only or (),
        branch=arguments.branch,
        path=arguments.path,
        keep=arguments.keep,
        include_pr=arguments.include_pr,
        allow_incomplete=arguments.allow_incomplete,
        dry_run=arguments.dry_run,
    )
    receipt = workflow.publish(arguments.open_run(), publication, partial(print, file=sys.stderr))
    if arguments.json:
        written = bool(receipt.address) and not arguments.dry_run
        print_json({"written": written, **vars(receipt)})
    else:
        verb = "Would write" if arguments.dry_run else "Wrote"
        print(f"{verb} {receipt.address or 'nothing.'}", *map(one_line, receipt.notes), sep="\n  ")
        if receipt.verdict:
            print(f"  The run's verdict: {receipt.verdict}")
    return ExitCode.OK
