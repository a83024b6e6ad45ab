"""A task's options, declared as the attributes of a class whose instances hold their parsed values.

    class ExplainArguments(JsonArguments):
        limit = optional("Seconds for all of it.", positive_number)

gives the flags `--limit` and `--json`, and the type checker knows `arguments.limit` as `float | None`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, cast, overload

from inductor_rig.errors import InputError

Value = TypeVar("Value")

_NOUNS = ("compile_mode", "device", "dtype", "gpu", "mode", "model", "shape", "suite")
_OTHER_NUMBER = {noun: f"{noun}s" for noun in _NOUNS} | {f"{noun}s": noun for noun in _NOUNS}


class Group(Enum):
    """The headings of a task's help, in order."""

    GENERAL = "Options"
    JOBS = "Which jobs"
    COMPILER = "How they are compiled and run"
    STACK = "Stack"
    MACHINE = "Machine"
    GATES = "Gates"
    LABELS = "Labels for outside files (they select nothing)"
    OUTPUT = "Output"


class Form(Enum):
    """How an option is given. The functions at the end of this module make one of each."""

    SWITCH = auto()
    ONCE = auto()
    REPEATED = auto()
    MERGED = auto()


@dataclass(eq=False)
class Option(Generic[Value]):
    """A flag, with its help and its parser. It is named after the attribute that holds it."""

    help: str
    parse: Callable[[str], Any]
    """Raises ValueError with what was expected, or an InputError."""
    form: Form
    group: Group | None = None
    """Default: that of its class."""
    is_required: bool = False
    takes_flags: bool = False
    """Its value may look like an option, as another program's arguments do."""
    needs: str = ""
    """The name of an option without which this one has no effect."""
    choices: Callable[[], Iterable[str]] | None = None
    """Gives the names that stand for `{choices}` in its help."""
    short: str = ""
    """Another flag, of one letter."""
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, arguments: None, owner: type) -> Self: ...

    @overload
    def __get__(self, arguments: "Arguments", owner: type) -> Value: ...

    def __get__(self, arguments: "Arguments | None", owner: type) -> Any:
        return self if arguments is None else arguments.value_of(self)

    def with_help(self, text: str) -> Self:
        return replace(self, help=text)

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.form is Form.SWITCH

    @property
    def may_repeat(self) -> bool:
        return self.form in (Form.REPEATED, Form.MERGED)

    @property
    def description(self) -> str:
        text = self.help.replace("{choices}", ", ".join(self.choices())) if self.choices else self.help
        return f"{text} Repeatable." if self.may_repeat and "Repeat" not in text else text

    def spellings(self, others: Collection["Option[Any]"]) -> list[str]:
        """Its flag, then its short flag, or else its singular or plural if none of `others` has that name."""
        alias = _OTHER_NUMBER.get(self.name)
        is_free = alias and all(other.name != alias for other in others)
        other = f"--{alias}".replace("_", "-") if is_free else self.short
        return [self.flag, other] if other else [self.flag]

    def parsed(self, given: Any) -> Any:
        """The value for what Invoke gives: a boolean, a text, a list of texts, or None."""
        if self.is_required and not given:
            raise InputError(f"{self.flag} is required.", f"{self.flag}: {self.description}")
        # Called from Python, a task may get one text or path where Invoke gives a list.
        texts = () if given is None else given if isinstance(given, list | tuple) else (given,)
        match self.form:
            case Form.SWITCH:
                return bool(given)
            case Form.ONCE:
                return None if given is None else self._parsed_text(str(given))
            case Form.REPEATED:
                return tuple(self._parsed_text(str(text)) for text in texts)
            case Form.MERGED:
                return tuple(dict.fromkeys(item for text in texts for item in self._parsed_text(str(text))))

    def _parsed_text(self, text: str) -> Any:
        try:
            # An unset shell variable must not silently stand for the default.
            if not text.strip():
                raise ValueError("a value")
            return self.parse(text)
        except ValueError as error:
            raise InputError(f"{self.flag} cannot be {text[:80]!r}.", f"Give {error}.") from None


class Arguments:
    """The parsed values of a task's options. Tasks share options by sharing base classes."""

    def __init_subclass__(cls, group: Group = Group.GENERAL) -> None:
        for option in cls.own_options():
            option.group = option.group or group

    def __init__(self, given: Mapping[str, Any], command: str = "") -> None:
        self.command = command
        self._values = {option.name: option.parsed(given.get(option.name)) for option in self.options()}
        self.as_typed = {name: value for name, value in given.items() if value}

    @classmethod
    def own_options(cls) -> list[Option[Any]]:
        """The options that this very class declares."""
        return [attribute for attribute in vars(cls).values() if isinstance(attribute, Option)]

    @classmethod
    def options(cls) -> list[Option[Any]]:
        """The options of its bases from left to right, then its own."""
        inherited = [
            option for base in cls.__bases__ if issubclass(base, Arguments) for option in base.options()
        ]
        names = dict.fromkeys(option.name for option in (*inherited, *cls.own_options()))
        return [getattr(cls, name) for name in names]

    def value_of(self, option: Option[Value]) -> Value:
        return cast("Value", self._values[option.name])

    def given_among(self, *options: Option[Any]) -> list[Option[Any]]:
        """Those of `options` that are on the command line."""
        return [option for option in options if option.name in self.as_typed]


class _Traits(TypedDict, total=False):
    group: Group
    takes_flags: bool
    needs: str
    short: str
    choices: Callable[[], Iterable[str]]


def switch(text: str, **traits: Unpack[_Traits]) -> Option[bool]:
    return Option(text, str, Form.SWITCH, **traits)


def optional(text: str, parse: Callable[[str], Value], **traits: Unpack[_Traits]) -> Option[Value | None]:
    return Option(text, parse, Form.ONCE, **traits)


def required(text: str, parse: Callable[[str], Value], **traits: Unpack[_Traits]) -> Option[Value]:
    return Option(text, parse, Form.ONCE, is_required=True, **traits)


def repeated(
    text: str, parse: Callable[[str], Value], **traits: Unpack[_Traits]
) -> Option[tuple[Value, ...]]:
    """An option whose value has an item for each use."""
    return Option(text, parse, Form.REPEATED, **traits)


def merged(
    text: str, parse: Callable[[str], tuple[Value, ...]], **traits: Unpack[_Traits]
) -> Option[tuple[Value, ...]]:
    """An option for which `--models a --models b` is the same as `--models a,b`."""
    return Option(text, parse, Form.MERGED, **traits)


class JsonArguments(Arguments, group=Group.OUTPUT):
    json = switch("Print one JSON object, and nothing else, on standard output.")


class DryRunArguments(Arguments, group=Group.OUTPUT):
    dry_run = switch("Say what would be done, and do nothing.")
