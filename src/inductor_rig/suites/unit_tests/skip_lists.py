"""The skip lists of Intel's Triton backend, of torch-xpu-ops and of PyTorch."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text

_PATTERN_ENTRY = re.compile(r'(?P<node>.+)\[r"(?P<pattern>.*?)"\]@regexp')
_WITH_COMMENT = re.compile(r"(?P<entry>[^\[]*?(\[.*?\](@regexp)?)?)(?<!\s)\s+#\s*(?P<comment>.*)")
"""A `#` among a test's parameters starts no comment."""
_XPU_OPS_ENTRY = re.compile(r"[\w-]+,\s*(?P<place>[\w.-]*),\s*(?P<name>\S.*)")
_XPU_OPS_HEADING = "Cases:"
_DISABLED_TEST = re.compile(r"(?P<name>\S+)\s+\((?P<place>[^()\s]+)\)")
_DEVICE_AND_DTYPE = re.compile(r"(_(cpu|cuda|xpu))?_(bool|u?int\d+|b?float\d+|complex\d+)$")
"""PyTorch lets a disabled test's name stand for those with this added."""
_FILE_SUFFIXES = (".txt", ".json")
_LONGEST_COMMENT = 200


@dataclass(frozen=True)
class _Test:
    """A node id in its parts."""

    file: str
    classes: tuple[str, ...]
    function: str
    parameters: str | None

    @classmethod
    def of(cls, node: str) -> "_Test":
        """The parts of a node id. An entry may also give only the file, or leave that out."""
        path, bracket, parameters = node.partition("[")
        names = path.split("::")
        file = names.pop(0).removeprefix("./") if names[0].endswith(".py") or "/" in names[0] else ""
        *classes, function = names or [""]
        return cls(file, tuple(classes), function, parameters.removesuffix("]") if bracket else None)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.classes, self.function) if self.function else ()


@dataclass(frozen=True, eq=False)
class SkipEntry:
    """One line of a list. A subclass for each kind of list says which tests it names."""

    text: str
    place: str
    comment: str

    @property
    def description(self) -> str:
        return f"{self.place}: {self.comment[:_LONGEST_COMMENT]}" if self.comment else self.place

    @property
    def file(self) -> str:
        """The path that it gives, if any."""
        return ""

    @property
    def key(self) -> str:
        """One of the `_keys_of` each test that it names."""
        raise NotImplementedError

    def names(self, test: _Test) -> bool:
        raise NotImplementedError

    def applies_on(self, device: str) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class _NodeEntry(SkipEntry):
    """A node id, as the plugin pytest-skip reads them. A whole class or file may be named too."""

    node: _Test
    pattern: re.Pattern[str] | None
    """It must match from the start of the test's parameters."""

    @property
    def file(self) -> str:
        return self.node.file

    @property
    def key(self) -> str:
        return _key(self.node.function or Path(self.node.file).name, self.node.parameters)

    def names(self, test: _Test) -> bool:
        own = self.node
        if not own.file:
            is_in_place = own.names in (test.names[-len(own.names) :], test.names[: len(own.names)])
        else:
            is_in_place = _same_ending(own.file, test.file, "/") and test.names[: len(own.names)] == own.names
        if self.pattern:
            return is_in_place and self.pattern.match(test.parameters or "") is not None
        return is_in_place and own.parameters in (None, test.parameters)


@dataclass(frozen=True, eq=False)
class _XpuOpsEntry(SkipEntry):
    """`category,module.Class,test`: the class name and the name of a case in JUnit XML."""

    dotted_class: str
    test: _Test

    @property
    def key(self) -> str:
        return _key(self.test.function, self.test.parameters)

    def names(self, test: _Test) -> bool:
        dotted = ".".join([test.file.removesuffix(".py").replace("/", "."), *test.classes])
        is_in_place = not self.dotted_class or _same_ending(self.dotted_class, dotted, ".")
        return is_in_place and (test.function, test.parameters) == (self.test.function, self.test.parameters)


@dataclass(frozen=True, eq=False)
class _DisabledTest(SkipEntry):
    """`test (__main__.Class)`. As in PyTorch, `TestFoo` also stands for `TestFooCUDA`."""

    function: str
    class_name: str
    platforms: Sequence[str]

    @property
    def key(self) -> str:
        return self.function

    def names(self, test: _Test) -> bool:
        is_in_class = bool(test.classes) and test.classes[-1].startswith(self.class_name)
        return is_in_class and self.function in (test.function, _DEVICE_AND_DTYPE.sub("", test.function))

    def applies_on(self, device: str) -> bool:
        return not self.platforms or bool({"linux", device} & set(self.platforms))


class SkipLists:
    def __init__(self, entries: Iterable[SkipEntry]) -> None:
        self._entries = list(entries)
        self._files: set[str] = set()
        self._by_key = defaultdict(list)
        for entry in self._entries:
            self._by_key[entry.key].append(entry)

    @classmethod
    def named(cls, names: str | None) -> "SkipLists":
        """The lists in these files and folders, which are separated by commas."""
        paths = map(Path, names.split(",")) if names else ()
        return cls(entry for path in paths for file in _files_in(path) for entry in _read(file))

    def note_files(self, files: Iterable[str]) -> None:
        """An entry with the very path of one of these names no other file whose path ends alike."""
        self._files.update(files)

    def matching(self, node: str) -> list[SkipEntry]:
        if not self._entries:
            return []
        test = _Test.of(node)
        candidates = (entry for key in _keys_of(test) for entry in self._by_key.get(key, ()))
        named = (entry for entry in candidates if entry.names(test))
        return [entry for entry in named if entry.file == test.file or entry.file not in self._files]

    def unused_by(self, nodes: Collection[str]) -> list[str]:
        """The entries that match none of these tests, each with its place."""
        self.note_files(node.partition("::")[0] for node in nodes)
        used = {entry for node in nodes for entry in self.matching(node)}
        return [f"{entry.text} ({entry.place})" for entry in self._entries if entry not in used]


def _key(name: str, parameters: str | None) -> str:
    return name if parameters is None else f"{name}[{parameters}]"


def _keys_of(test: _Test) -> dict[str, None]:
    """The keys of all entries that could name it."""
    function = test.function
    keys = [_key(function, test.parameters), function, _DEVICE_AND_DTYPE.sub("", function)]
    return dict.fromkeys([*keys, *test.classes, Path(test.file).name])


def _same_ending(one: str, other: str, separator: str) -> bool:
    """Whether one path ends with the other. A list may count from another folder than pytest's root."""
    one, other = separator + one, separator + other
    return one.endswith(other) or other.endswith(one)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.iterdir() if file.suffix in _FILE_SUFFIXES):
        return files
    raise InputError(f"{path} holds no skip list.", "Name a file, or a folder of .txt or .json files.")


def _read(path: Path) -> Iterable[SkipEntry]:
    text = read_text(path, limits.SKIP_LIST)
    if text.lstrip().startswith("{") or path.suffix == ".json":
        return _disabled_tests(text, path)
    lines = [line.strip() for line in text.splitlines()]
    return _cases_of_issues(lines, path) if any(map(_is_heading, lines)) else _lines(lines, path)


def _is_heading(line: str) -> bool:
    return line.startswith(_XPU_OPS_HEADING)


def _lines(lines: Sequence[str], path: Path) -> Iterator[SkipEntry]:
    """The entries of a list with one to a line. A comment is about those below it, up to an empty line."""
    comment = ""
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            comment = line.lstrip("# ")
        else:
            yield _entry(line, f"{path.name}, line {number}", comment)


def _cases_of_issues(lines: Sequence[str], path: Path) -> Iterator[SkipEntry]:
    """The entries in the text of issues: from each `Cases:` to the next empty line, unless struck out."""
    is_among_cases = False
    for number, line in enumerate(lines, 1):
        if _is_heading(line) or line.startswith("```"):
            is_among_cases = _is_heading(line)
        elif not line:
            is_among_cases = _is_heading(lines[number - 2])
        elif is_among_cases and not line.startswith(("~~", "#")):
            yield _entry(line, f"{path.name}, line {number}", "")


def _entry(line: str, place: str, comment: str) -> SkipEntry:
    if found := _WITH_COMMENT.fullmatch(line):
        line, comment = found["entry"], found["comment"]
    if found := _PATTERN_ENTRY.fullmatch(line):
        try:
            return _NodeEntry(line, place, comment, _Test.of(found["node"]), re.compile(found["pattern"]))
        except re.error as error:
            raise InputError(f"{place} has a bad pattern: {error}.", "Correct that line.") from None
    if line.endswith("@regexp"):
        raise InputError(f"{place} ends with @regexp, but has no pattern.", 'Write ID[r"PATTERN"]@regexp.')
    if found := _XPU_OPS_ENTRY.fullmatch(line):
        return _XpuOpsEntry(line, place, comment, found["place"], _Test.of(found["name"]))
    return _NodeEntry(line, place, comment, _Test.of(line), None)


def _disabled_tests(text: str, path: Path) -> list[SkipEntry]:
    remedy = 'Write {"test_name (__main__.TestClass)": ["ISSUE", ["PLATFORM"]]}, as PyTorch does.'
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.", remedy) from None
    if not isinstance(table, dict):
        raise InputError(f"{path} is not a list of disabled tests.", remedy)
    entries: list[SkipEntry] = []
    for name, value in table.items():
        match value:
            case [str(issue), list(platforms)] if all(isinstance(word, str) for word in platforms):
                # PyTorch makes the names from the titles of issues, and passes over those that name no test.
                found = _DISABLED_TEST.match(name.strip())
                function, place = found.groups() if found else ("", name)
                entries.append(
                    _DisabledTest(name, path.name, issue, function, place.split(".")[-1], platforms)
                )
            case _:
                raise InputError(f"{path}: {name!r:.100} lacks its issue and platforms.", remedy)
    return entries
