"""What a component's `post_install` reads from outside its tree, which is part of the stack."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

from inductor_rig.stacks.lock.locked import InputFiles, LockedComponent
from inductor_rig.stacks.source import recipes, source_trees, working_trees
from inductor_rig.stacks.spec.schema import Component
from inductor_rig.stacks.store import MissingInputError, changed_input, digest_of, file_digest

_PATH_IN_TEXT = re.compile(r"""(?:^|(?<=[\s=:,(<'"]))~?/[^\s,;:|&()<>'"]+""")
_OUTPUT = re.compile(r">+\s*\S+")
_RELATIVE_PATH = re.compile(r"[\w.*/+-]*[A-Za-z][\w.*/+-]*")
_COMMENT = re.compile(r"(?m)^\s*#.*")
_IMPORT = re.compile(r"(?m)^\s*(?:from|import)\s+(.*)")
_OWN_PLACE = re.compile(r"(?<![.\w])__file__|sys\.(?:argv|path)\[0]|\$\{?0|BASH_SOURCE")
_PYTHON_VARIABLE = re.compile(r"""(?:environ\[|environ\.get\(|getenv\()['"](\w+)""")
_SET_FOR_THE_COMMAND = ("PATH", "PWD", "VIRTUAL_ENV")
_OF_THE_SYSTEM = ("/bin/", "/dev/", "/lib", "/proc/", "/sbin/", "/sys/", "/usr/bin/", "/usr/lib")
_PROGRAM_MARK = b"\x7fELF"


def lock_inputs(component: Component, variables: Mapping[str, str]) -> tuple[InputFiles, ...]:
    """The inputs that it declares, those that its command names, and those that these scripts name in turn.

    `variables` are those that the command inherits.
    """
    variables = {name: value for name, value in variables.items() if name not in _SET_FOR_THE_COMMAND}
    patterns = list(
        dict.fromkeys([*component.post_install_inputs, *_named_by(component.post_install, variables)])
    )
    # The list grows while it is read.
    for pattern in patterns:
        for path in _named_by_script(Path(pattern), variables):
            if not any(Path(path).is_relative_to(known) or Path(path).match(known) for known in patterns):
                patterns.append(path)
    return tuple(InputFiles(pattern, _digest(pattern)) for pattern in patterns)


def require_unchanged(component: LockedComponent) -> None:
    for files in component.post_install_inputs:
        if _digest(files.pattern) != files.sha256:
            raise changed_input(files.pattern)


def _named_by(command: Sequence[str], variables: Mapping[str, str]) -> Iterator[str]:
    """The files and Python projects in the arguments, also inside a script that is given as one of them."""
    for position, argument in enumerate(command):
        yield from _named_in(argument, variables, is_program=position == 0)


def _named_by_script(script: Path, variables: Mapping[str, str]) -> Iterator[str]:
    """What a Python or shell script names by its full path, or finds beside itself."""
    if not script.is_file():
        return
    with script.open("rb") as file:
        if script.suffix not in (".py", ".sh") and file.read(2) != b"#!":
            return
    text = _COMMENT.sub("", script.read_text(errors="replace"))
    yield from _named_in(text, variables)
    modules = [name for line in _IMPORT.findall(text) for name in re.findall(r"\w+", line)]
    for module in modules:
        yield from _matches(script.parent, f"{module}.py")
        if (script.parent / module / "__init__.py").is_file():
            yield str(script.parent / module)
    if _OWN_PLACE.search(text):
        yield from _named_under(script.parent, _OUTPUT.sub("", text))


def _named_in(text: str, variables: Mapping[str, str], is_program: bool = False) -> Iterator[str]:
    """The inputs that a word or a script names: by full path, through a variable, or in a named folder."""
    values = [variables[name] for name in _PYTHON_VARIABLE.findall(text) if name in variables]
    text = _OUTPUT.sub("", Template(text).safe_substitute(variables))
    for candidate in (text, *_words(text), *_PATH_IN_TEXT.findall(text), *values):
        path = os.path.expanduser(candidate)  # noqa: PTH111 (it never raises)
        if not path.startswith("/") or path.startswith(_OF_THE_SYSTEM) or "\n" in path:
            continue
        if _is_input(path, is_program):
            yield path
        elif os.path.isdir(path):  # noqa: PTH112 (it never raises)
            if path.strip("/."):
                yield from _named_under(Path(path), text)
        elif "*" in path:
            yield from filter(os.path.isfile, sorted(glob.glob(path)))  # noqa: PTH207


def _named_under(folder: Path, text: str) -> Iterator[str]:
    """What the relative paths in `text` name in `folder`. A folder counts only if its name is quoted."""
    for name in _RELATIVE_PATH.findall(text):
        is_quoted = f'"{name}"' in text or f"'{name}'" in text
        for path in _matches(folder, name.lstrip("/")):
            if is_quoted or os.path.isfile(path):  # noqa: PTH113
                yield path


def _matches(folder: Path, pattern: str) -> list[str]:
    return [os.path.normpath(folder / name) for name in sorted(glob.glob(pattern, root_dir=folder))]  # noqa: PTH207


def _words(text: str) -> list[str]:
    """The words of a shell script, in which a path with a space in it is quoted."""
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _is_input(path: str, is_program: bool) -> bool:
    if os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return recipes.is_project(source_trees.folder_reader(Path(path)), "")
    if not os.path.isfile(path):  # noqa: PTH113
        return False
    # The program that is run, such as an interpreter, is the host's, and another host has its own.
    with Path(path).open("rb") as file:
        return not is_program or file.read(len(_PROGRAM_MARK)) != _PROGRAM_MARK


def _digest(pattern: str) -> str:
    if Path(pattern).exists():
        return _digest_of_path(Path(pattern))
    paths = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    if not paths:
        raise MissingInputError(f"Nothing matches {pattern}, an input of post_install.", "Check the path.")
    return digest_of([(path.name, _digest_of_path(path)) for path in paths])


def _digest_of_path(path: Path) -> str:
    return working_trees.local_digest(path) if path.is_dir() else file_digest(path)
