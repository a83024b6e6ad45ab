"""What a published run is attributed to: a commit, a branch and a CI job."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.files import read_text
from inductor_rig.results.formats.json_documents import expecting, parse_json
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run, StackRecord
from inductor_rig.results.scope import Purpose
from inductor_rig.results.settings import PytestSettings
from inductor_rig.stacks.source.git_program import query

_PULL_REQUEST_EVENTS = ("pull_request", "merge_group")
# pytest-benchmark writes a word, such as "unversioned", where it finds no repository.
_COMMIT = re.compile(r"[0-9a-f]{6,64}")


@dataclass(frozen=True)
class Origin:
    """What options say, or else GitHub's variables. A field is empty where neither does."""

    commit: str = ""
    repo: str = ""
    head_branch: str = ""
    workflow_id: int = 0
    job_id: int = 0
    attempt: int = 0
    aside: str = ""
    """Why the run is not one of the main line of development, if it is not."""
    event: Mapping[str, Any] = field(default_factory=dict)

    @property
    def repo_url(self) -> str:
        server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
        return f"{server}/{self.repo}" if self.repo else ""

    def commit_of(self, run: Run, config: Config) -> str:
        """The commit that was tested: the one given, else the checkout's, torch's or the workflow's."""
        commits = stack.commits if (stack := stack_of(run, config)) else {}
        recorded = (outcome.result.details.commit for outcome in run.by_config[config])
        return (
            self.commit
            or next(filter(_COMMIT.fullmatch, recorded), "")
            or commits.get(config.suite)
            or _suites_commit(run, config)
            or commits.get("torch")
            or os.environ.get("GITHUB_SHA", "")
        )

    def describe(self, commit: str, measured: float) -> dict[str, Any]:
        """The commit as GitHub's push events give it, with every field that the charts' page reads."""
        pushed = self.event.get("head_commit")
        if isinstance(pushed, dict) and pushed.get("id") == commit:
            return pushed
        unknown = ["", "", "", datetime.fromtimestamp(measured, UTC).isoformat(timespec="seconds")]
        author, committer, message, timestamp = _in_checkout(commit, "%an", "%cn", "%s", "%cI") or unknown
        return {
            "author": {"name": author, "username": author},
            "committer": {"name": committer, "username": committer},
            "id": commit,
            "message": message,
            "timestamp": timestamp,
            "url": self.repo_url and f"{self.repo_url}/commit/{commit}",
        }


def origin_of(run: Run, given: Origin) -> Origin:
    event = _event()
    main = _text(event, "repository", "default_branch")
    # A workflow that another one started has its own event, and always runs on the default branch.
    kind = _text(event, "workflow_run", "event") or os.environ.get("GITHUB_EVENT_NAME", "")
    ref = _text(event, "workflow_run", "head_branch") or os.environ.get("GITHUB_REF", "")
    branch = ref.removeprefix("refs/heads/")
    aside = ""
    if run.plan.purpose is Purpose.PR or kind.startswith(_PULL_REQUEST_EVENTS):
        aside = "it tested a pull request"
        ref = os.environ.get("GITHUB_HEAD_REF", "")
        # A fork's branch may well be called main.
        if ref in ("", main, os.environ.get("GITHUB_BASE_REF")):
            ref = "pull-request"
    elif run.plan.purpose is Purpose.SEARCH:
        aside, ref = "it is a step of a bisection", "bisect"
    elif run.plan.purpose is Purpose.BUDGET:
        aside = "it ran only the jobs that fit a time budget"
    elif main and branch not in ("", main) and not ref.startswith("refs/tags/"):
        aside = f"it ran on the branch {branch}, not on {main}"
    return Origin(
        given.commit and (_in_checkout(given.commit, "%H") or [given.commit])[0],
        given.repo or os.environ.get("GITHUB_REPOSITORY", ""),
        given.head_branch or ref,
        given.workflow_id or _number("GITHUB_RUN_ID"),
        given.job_id,
        _number("GITHUB_RUN_ATTEMPT"),
        aside,
        event,
    )


def stack_of(run: Run, config: Config) -> StackRecord | None:
    return next((stack for stack in run.stacks if stack.name == config.stack), None)


def _suites_commit(run: Run, config: Config) -> str:
    """The commit that was checked out when the run began, if the suite is in the user's repository."""
    settings = run.by_config[config][0].job.settings
    if not (isinstance(settings, PytestSettings) and (folder := settings.folder)):
        return ""
    refs = (f"HEAD@{{@{int(run.started or 0)}}}", "HEAD")
    found = (commit for ref in refs for commit in _in_checkout(ref, "%H", folder=folder))
    return next(found, os.environ.get("GITHUB_SHA", ""))


def _in_checkout(ref: str, *placeholders: str, folder: str = ".") -> list[str]:
    """Facts about a commit, if `folder` is in a repository that has it."""
    form = "--format=format:" + "%x00".join(placeholders)
    arguments = ("log", "-1", "--no-show-signature", form, "--end-of-options", f"{ref}^{{commit}}", "--")
    answer = query(Path(folder), *arguments) if shutil.which("git") else None
    return answer.decode(errors="replace").split("\0") if answer else []


def _event() -> Mapping[str, Any]:
    """GitHub's event. Empty outside a workflow, and in a container that lacks its file."""
    path = Path(os.environ.get("GITHUB_EVENT_PATH", ""))
    if not path.is_file():
        return {}
    # A damaged one must not pass for none, which would let a side branch into the history.
    with expecting("GitHub", path):
        return dict(parse_json(read_text(path, limits.GITHUB_EVENT), path))


def _text(event: Mapping[str, Any], section: str, key: str) -> str:
    part = event.get(section)
    return str(part.get(key) or "") if isinstance(part, dict) else ""


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0
