import os
from pathlib import Path

import pytest

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_bytes
from inductor_rig.settings_files import read_toml, read_yaml
from inductor_rig.stacks.spec.requirements import read_requirements
from support import nights
from support.nights import written

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


def grown(path, size):
    """A sparse file, which takes no room."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "a" + ".a" * 40_000 + " = 1",
        "[" + ".".join(['"a=,"'] * 2000) + "]",
        "a = " + "[" * 40 + "]" * 40,
        "a = " + "{a = " * 5000 + "1" + "}" * 5000,
        "[a" + ".a" * 20 + "]\na" + ".a" * 20 + " = 1",
    ],
    ids=["key", "header", "lists", "tables", "header and key"],
)
def test_toml_that_is_nested_too_deeply_is_refused(text):
    with pytest.raises(InputError, match="the limit is 32 levels"):
        read_toml(written("in.toml", text))


def test_dots_in_strings_comments_and_numbers_are_no_nesting():
    dots = "." * 99
    text = f'a = "\\"{dots}" # {dots}\nb = \'\'\'\n\'{dots}\'\'\'\nc = """\n{dots}""""\nd = [{"1.5," * 99}]'
    assert read_toml(written("in.toml", text)) == {
        "a": f'"{dots}',
        "b": f"'{dots}",
        "c": f'{dots}"',
        "d": [1.5] * 99,
    }


@pytest.mark.parametrize(
    "text",
    [ALIASES, MERGES, "a: &a [*a]", "[" * 100 + "]" * 100],
    ids=["aliases", "merges", "cycle", "nesting"],
)
def test_yaml_that_describes_too_much_is_refused(text):
    with pytest.raises(InputError, match="limit"):
        read_yaml(written("in.yaml", text))


def test_yaml_may_still_use_aliases():
    assert read_yaml(written("in.yaml", "a: &a [x]\nb: *a")) == {"a": ["x"], "b": ["x"]}


def test_requirements_are_read_once_however_often_they_are_included():
    for number in range(200):
        written(f"r/{number}.txt", f"-r {number + 1}.txt\n" * 2)
    written("r/200.txt", "numpy\n")
    assert read_requirements("r/150.txt") == ["numpy"]
    with pytest.raises(InputError, match="limit of 100 files"):
        read_requirements("r/0.txt")


def test_a_stream_without_an_end_is_refused():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_bytes(Path("/dev/zero"), limits.SETTINGS_FILE)


@pytest.mark.parametrize(
    ("file", "size", "command", "message"),
    [
        ("results.jsonl", limits.JOURNAL, "gate", "limit of 2048 MiB"),
        ("results.jsonl", limits.JOURNAL - 1, "gate", "A line of"),
        ("results.jsonl", limits.JOURNAL, "resume", "limit of 2048 MiB"),
        ("run.json", limits.JSON, "gate", "limit of 512 MiB"),
        ("logs/a.log", limits.ARCHIVED_TEXT, "publish --format archive --to out", "limit of 512 MiB"),
    ],
)
def test_a_file_of_a_run_that_is_past_its_limit_is_refused_and_left_alone(task, file, size, command, message):
    path = grown(nights.stored(nights.run(bert="pass")) / file, size + 1)
    done = task(*command.split(), "--run", "run")
    assert (done.code, message in done.err, path.stat().st_size) == (2, True, size + 1)
