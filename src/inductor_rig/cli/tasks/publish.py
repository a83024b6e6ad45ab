"""The task that sends results to dashboards and storage."""

import re
from collections.abc import Callable
from pathlib import Path

from inductor_rig.cli.commands import (
    DRY_RUN,
    JSON,
    Arguments,
    Option,
    comma_list,
    command,
    one_of,
    print_json,
    whole_number,
)
from inductor_rig.cli.options.gate import CONFIG_OPTIONS, RUN, run_from
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.locations import LATEST


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(expected)
        return text.strip()

    return parse


_repo = _matching(r"\w[\w.-]*/(?!\.+$)[\w.-]+", "OWNER/NAME")
_commit = _matching(r"\w[\w./+@~^-]{0,250}", "a commit")
_inner_path = _matching(r"(\w[\w .-]*/)*\w[\w.-]*\.js", "a path such as dev/bench/data.js")

_COMMIT = Option("commit", "What was tested. Default: the tested checkout's commit, else torch's.", _commit)
_REPO = Option("repo", "The commit's repository, as OWNER/NAME. Default: the workflow's.", _repo)
_ONLY = Option("only", "Only the configurations with all these words, as in cuda,training.", comma_list)
_BY_FORMAT = {
    "v3": (
        *(_COMMIT, _REPO, _ONLY),
        Option("head_branch", "v3: the branch that was tested. Default: the workflow's."),
        Option("workflow_id", "v3: the id of the CI run. Default: the workflow's.", whole_number(1)),
        Option("job_id", "v3: the id of the CI job.", whole_number(1)),
    ),
    "data-js": (
        *(_COMMIT, _REPO, _ONLY),
        Option("branch", "data-js: the branch of the repository in --to. Default: gh-pages."),
        Option("path", "data-js: the file on that branch. Default: dev/bench/data.js.", _inner_path),
        # Fewer than a gate looks at, and a regression would become the baseline sooner.
        Option("keep", "data-js: drop all but this many latest entries, 30 or more.", whole_number(30)),
        Option("include_pr", "data-js: add the run of a pull request or a side branch too.", switch=True),
    ),
    "archive": (),
}
_SPECIFIC = tuple(dict.fromkeys(option for options in _BY_FORMAT.values() for option in options))


@command(
    RUN,
    Option("format", "v3, data-js or archive.", one_of("format", *_BY_FORMAT), required=True),
    Option("to", "A folder, s3://BUCKET/PREFIX, or a git repository.", required=True),
    Option("name", "The series or benchmark name. Default: the suite."),
    *_SPECIFIC,
    *CONFIG_OPTIONS,
    DRY_RUN,
    JSON,
)
def publish(arguments: Arguments) -> ExitCode:
    """Send a run to PyTorch's benchmark database, to a data.js history, or to storage."""
    from inductor_rig.publishing.origin import Origin
    from inductor_rig.reporting.text import one_line
    from inductor_rig.workflows import publish as workflow

    for option in _SPECIFIC:
        if getattr(arguments, option.name) and option not in _BY_FORMAT[arguments.format]:
            raise InputError(f"{option.flag} does not apply to --format {arguments.format}.", "Leave it out.")
    given = {name: value for name, value in vars(arguments).items() if value}
    publication = workflow.Publication(
        sources=[Path(each).expanduser() for each in arguments.run] or [LATEST],
        origin=Origin(**{name: given[name] for name in given.keys() & Origin.__annotations__}),
        **{name: given[name] for name in given.keys() & workflow.Publication.__annotations__},
    )
    receipt = workflow.publish(run_from(arguments), publication)
    if arguments.json:
        written = bool(receipt.address) and not arguments.dry_run
        print_json({"written": written, "address": receipt.address, "notes": list(receipt.notes)})
    else:
        verb = "Would write" if arguments.dry_run else "Wrote"
        print(f"{verb} {receipt.address or 'nothing.'}", *map(one_line, receipt.notes), sep="\n  ")
    return ExitCode.OK
