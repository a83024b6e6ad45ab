"""The manual is short, its links lead somewhere, and its commands are ones that the tool accepts."""

import re
import shlex
import subprocess
import sys
import tomllib
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from invoke.exceptions import ParseError
from invoke.parser import Parser
from markdown_it import MarkdownIt

from inductor_rig import __version__
from inductor_rig.cli.program import namespace
from inductor_rig.errors import InputError
from inductor_rig.stacks.spec.files import load_stacks
from inductor_rig.suites import plans

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
WRITTEN_PAGES = [page for page in PAGES if page.name != "commands.md"]
EXAMPLE = ROOT / "examples/first-week"
MOST_WORDS = 22_000
CONTEXTS = namespace.to_contexts()
OTHER_FLAGS = {"--list", "--help"}
"""Those of Invoke itself."""


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and numbered where a heading repeats."""
    tokens, seen = parse(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def relative_links(page):
    """Each as it is written, with its file and its anchor."""
    for block in parse(page):
        for token in block.children or ():
            link = token.attrGet("href") or token.attrGet("src")
            if link and not (parts := urlsplit(link)).scheme:
                file = (page.parent / unquote(parts.path)).resolve() if parts.path else page
                yield link, file, unquote(parts.fragment)


def broken_links(page):
    return [
        link
        for link, file, anchor in relative_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {file for _, file, _ in relative_links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page.resolve() not in linked] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Use `--json`\n\n# Use `--json`\n\n```sh\n# comment [code](nowhere.md)\n```\n\n"
        "[a](#use---json) [b](page.md#use---json-1) [c](https://example.com/x#y)\n\n"
        "| [d](gone.md) | ![e](gone.png) |\n|---|---|\n| [f](#comment) | [g](page.md#use) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#comment", "page.md#use"]


def test_the_first_week_shows_the_example_files_as_they_are():
    shown = [token.content for token in parse(ROOT / "docs/first-week.md") if token.info == "toml"]
    assert shown == [(EXAMPLE / name).read_text() for name in ("envs/ours.toml", "plans.toml")]


def test_the_skip_list_is_shown_as_it_is():
    assert (EXAMPLE / "skips.txt").read_text() in (ROOT / "docs/finding-faults.md").read_text()


def test_every_stack_file_and_plan_that_is_shown_loads():
    # The operators in files.md are tested with the fuzzer.
    pages = [page for page in WRITTEN_PAGES if page.name not in ("files.md", "first-week.md")]
    texts = [token.content for page in pages for token in parse(page) if token.info == "toml"]
    Path("rms.py").touch()
    assert texts
    for text in texts:
        tables = tomllib.loads(text)
        if "components" in tables:
            Path("mine.toml").write_text(text)
            assert load_stacks("mine.toml")
        else:
            Path("plans.toml").write_text(text)
            [name] = tables
            assert plans.select(name, "cuda", {"scenarios": ("accuracy",)}).plan == name


def test_the_manual_can_be_read_in_an_evening():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in WRITTEN_PAGES) <= MOST_WORDS


def test_the_changelog_begins_with_this_release():
    assert re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__


def shell_lines(page):
    """The lines of its `sh` blocks, and those of its `console` blocks that follow a prompt."""
    for token in parse(page):
        lines = token.content.replace("\\\n", " ").splitlines()
        if token.info == "sh":
            yield from lines
        elif token.info == "console":
            yield from (line.removeprefix("$ ") for line in lines if line.startswith("$ "))


def calls_of(program, page):
    """The words after `program` in each command that calls it, also inside `$(...)`."""
    for line in shell_lines(page):
        words = shlex.split(re.sub(r".*\$\((.*)\).*", r"\1", line), comments=True)
        if program in words:
            yield words[words.index(program) + 1 :]


def parse_task(words):
    """Parse a task's options and their values, as the tool does before it runs the task."""
    [context] = Parser(named for named in CONTEXTS if named.name == words[0]).parse_argv(words)
    for option in namespace[context.name].options:
        option.parsed(context.as_kwargs[option.name])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(page, monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    for words in calls_of("inductor-rig", page):
        if not OTHER_FLAGS & set(words):
            parse_task(words)


def test_a_wrong_task_flag_or_value_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```sh\ninductor-rig fuz  # a comment\nA=1 inductor-rig gate \\\n  --budget 5m\n```\n\n"
        "```console\n$ x=$(inductor-rig fuzz --budget soon)\ninductor-rig in the output\n```\n"
    )
    task, flag, value = calls_of("inductor-rig", page)
    for words, error in ((task, ParseError), (flag, ParseError), (value, InputError)):
        with pytest.raises(error):
            parse_task(words)


def test_a_teams_own_task_runs_as_it_is_shown(monkeypatch):
    page = ROOT / "docs/your-repository.md"
    [source] = [token.content for token in parse(page) if token.info == "python"]
    [words] = calls_of("invoke", page)
    Path("tasks.py").write_text(source)
    results = Path("reports/monday/inductor_huggingface_float32_inference_cpu_accuracy.csv")
    results.parent.mkdir(parents=True)
    results.write_text("dev,name,batch_size,accuracy\ncpu,right,1,pass\ncpu,wrong,1,fail_accuracy\n")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))
    command = [sys.executable, "-m", "invoke", *words]
    assert subprocess.run(command).returncode == 4
    assert subprocess.run([*command, "--floor", "50%"]).returncode == 0


def test_every_session_and_script_exists():
    text = "".join(page.read_text(encoding="utf-8") for page in WRITTEN_PAGES)
    sessions = set(re.findall(r"scripts/run nox -s (\w+)", text))
    assert {"inductor_accuracy", "tests"} <= sessions
    reference = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    listed = reference.partition("## Nox sessions")[2].partition("\n## ")[0]
    assert [name for name in sessions if f"| `{name}` |" not in listed] == []
    assert [name for name in re.findall(r"scripts/[\w.]+\w", text) if not (ROOT / name).exists()] == []


def unknown_flags(page):
    """The flags in its prose that no task has, or that the task in front of them lacks."""
    spans = [
        part.content for block in parse(page) for part in block.children or () if part.type == "code_inline"
    ]
    every_flag = {flag for task in namespace.tasks.values() for flag in task.flags} | OTHER_FLAGS
    for span in spans:
        first, *_ = words = span.split()
        if first in namespace.tasks or first.startswith("--"):
            known = namespace[first].flags if first in namespace.tasks else every_flag
            yield from (word for word in words if re.fullmatch(r"--[\w-]+", word) and word not in known)


@pytest.mark.parametrize("page", WRITTEN_PAGES, ids=lambda page: page.name)
def test_every_flag_in_the_prose_exists(page):
    assert list(unknown_flags(page)) == []


def test_a_wrong_flag_in_the_prose_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("`--budget 5m`, `--bugdet`, `gate --seed 1`, `fuzz --seed 1` and `git diff --stat`")
    assert list(unknown_flags(page)) == ["--bugdet", "--seed"]


def test_every_page_that_a_file_refers_to_exists():
    folders = ("src", "examples", "scripts", "envs", "miscompiles")
    files = [ROOT / "plans.toml", *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    texts = [
        file.read_text(encoding="utf-8") for file in files if file.suffix in (".py", ".toml", ".yml", ".md")
    ]
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
