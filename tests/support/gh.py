"""A stand-in for the commands of `gh` that the example workflows use, after the manual of gh 2.102.

The repository is the JSON file that FAKE_GITHUB names. Any other command or flag is an error.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

AUTHOR = {"login": "github-actions[bot]"}
PAGE = 30


def body_in(path):
    body = Path(path).read_text("utf-8")
    if len(body) > 65536:
        sys.exit("Body is too long (maximum is 65536 characters)")
    return body


def show(document, query):
    subprocess.run(["jq", "-rc", query], input=json.dumps(document), text=True, check=True)


def add_comment(github, number, body):
    identity = 1000 + len(github["comments"])
    github["comments"].append({"id": identity, "number": number, "user": AUTHOR, "body": body})


def issue_list(github, given):
    newest_first = [each for each in github["issues"][::-1] if each["state"] == "OPEN"]
    issues = [each for each in newest_first if given.label in each["labels"]][: int(given.limit or PAGE)]
    show([{field: each[field] for field in given.json.split(",")} for each in issues], given.jq)


def issue_create(github, given):
    if given.label not in github["labels"]:
        sys.exit(f"could not add label: '{given.label}' not found")
    issue = {"title": given.title, "body": body_in(given.body_file), "labels": [given.label]}
    github["issues"].append({"number": len(github["issues"]) + 1, "state": "OPEN", **issue})


def issue_edit(github, given):
    github["issues"][int(given.number) - 1]["body"] = body_in(given.body_file)


def issue_close(github, given):
    add_comment(github, int(given.number), given.comment)
    github["issues"][int(given.number) - 1]["state"] = "CLOSED"


def label_create(github, given):
    if given.name in github["labels"] and not given.force:
        sys.exit(f'label with name "{given.name}" already exists')
    github["labels"][given.name] = given.color


def pr_comment(github, given):
    add_comment(github, int(given.number), body_in(given.body_file))


def api(github, given):
    method = given.method or ("POST" if given.field else "GET")
    request = f"{method} {given.endpoint.removeprefix('repos/' + os.environ['GH_REPO'])}"
    if found := re.fullmatch(r"GET /issues/(\d+)/comments", request):
        comments = [each for each in github["comments"] if each["number"] == int(found[1])]
        # The query is applied to each page on its own.
        for start in range(0, len(comments), PAGE) if given.paginate else [0]:
            show(comments[start : start + PAGE], given.jq)
    elif found := re.fullmatch(r"PATCH /issues/comments/(\d+)", request):
        [comment] = (each for each in github["comments"] if each["id"] == int(found[1]))
        name, _, value = given.field.partition("=")
        comment[name] = body_in(value[1:]) if value.startswith("@") else value
    else:
        sys.exit("gh: Not Found (HTTP 404)")


COMMANDS = {
    "issue list": (issue_list, "--label --limit --json --jq"),
    "issue create": (issue_create, "--title --label --body-file"),
    "issue edit": (issue_edit, "number --body-file"),
    "issue close": (issue_close, "number --comment"),
    "label create": (label_create, "name --color --force"),
    "pr comment": (pr_comment, "number --body-file"),
    "api": (api, "endpoint --method --field --jq --paginate --silent"),
}
SWITCHES = ("--force", "--paginate", "--silent")


def main(words):
    # There is no checkout, from which gh would otherwise take the repository.
    if not (os.environ.get("GH_TOKEN") and os.environ.get("GH_REPO")):
        sys.exit("gh: set GH_TOKEN and GH_REPO")
    length = 1 if words[0] == "api" else 2
    function, arguments = COMMANDS[" ".join(words[:length])]
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for argument in arguments.split():
        parser.add_argument(argument, action="store_true" if argument in SWITCHES else "store")
    path = Path(os.environ["FAKE_GITHUB"])
    github = json.loads(path.read_text())
    if github.pop("fails_once", False):
        path.write_text(json.dumps(github))
        sys.exit("gh: Bad Gateway (HTTP 502)")
    function(github, parser.parse_args(words[length:]))
    path.write_text(json.dumps(github))


if __name__ == "__main__":
    main(sys.argv[1:])
