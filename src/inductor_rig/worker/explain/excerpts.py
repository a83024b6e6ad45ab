"""The part of a user's file that a model or a backend needs, as the user wrote it."""

from __future__ import annotations

import ast
import dis
import re
import tokenize
import types
from typing import Collection, Iterator, NamedTuple

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_MUTABLE = (ast.Call, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp)
_TRIES_THE_MODEL = re.compile(r"torch\.compile\b|__main__|^print\(|^assert |get_example_|manual_seed")
EXAMPLE_GETTERS = ("get_example_calls", "get_example_inputs")


class Excerpt(NamedTuple):
    source: str
    """Imports, constants, definitions, and the statements that change how torch compiles."""
    setup: str
    """The assignments of the state, which each side needs anew."""


def excerpt(path: str, names: Collection[str], with_effects: bool = False) -> Excerpt:
    """The statements that define `names`, and all that those use, without docstrings.

    A class keeps its example inputs only if `names` has their method. `with_effects` adds the statements
    that define nothing, but may set an option or register a lowering.
    """
    with tokenize.open(path) as file:
        text = file.read()
    lines, tree = text.split("\n"), ast.parse(text)
    left_out = set(_unwanted_lines(tree, keeps_examples=not set(EXAMPLE_GETTERS).isdisjoint(names)))
    code = {}
    for statement in tree.body:
        own = "\n".join(lines[number - 1] for number in _line_numbers(statement) if number not in left_out)
        code[statement] = re.sub(r":\n\n+", ":\n", own.rstrip())
    effects = [each for each in code if with_effects and _is_effect(each, code[each])]
    kept, needed = set(effects), set(names)
    while True:
        needed.update(*(global_names(code[statement]) for statement in kept))
        if not (more := {each for each in code if _bound_by(each) & needed} - kept):
            break
        kept |= more
    used_at_once = {name for statement in effects for name in global_names(code[statement])}
    rebound = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    source, setup = [], []
    for statement in (each for each in code if each in kept and code[each] != "import torch"):
        is_mutable = any(isinstance(node, _MUTABLE) for node in ast.walk(statement))
        is_state = isinstance(statement, _ASSIGNMENTS) and (is_mutable or _bound_by(statement) & rebound)
        if is_state and statement not in effects and not _bound_by(statement) & used_at_once:
            setup.append(code[statement])
        else:
            source.append(f"\n{code[statement]}" if isinstance(statement, _DEFINITIONS) else code[statement])
    return Excerpt("\n".join(source).strip("\n"), "\n".join(setup))


def global_names(source: str) -> set[str]:
    """The names that the code reads from its module, or that its functions write there."""

    def names_in(code: types.CodeType) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
                yield instruction.argval
            elif isinstance(instruction.argval, types.CodeType):
                yield from names_in(instruction.argval)

    return set(names_in(compile(source, "excerpt", "exec", dont_inherit=True)))


def _line_numbers(node: ast.AST) -> range:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))  # type: ignore[union-attr]
    return range(first, getattr(node, "end_lineno", first) + 1)


def _unwanted_lines(tree: ast.Module, keeps_examples: bool) -> Iterator[int]:
    """Docstrings, the file's own `@torch.compile`, and maybe the methods that give example inputs."""
    for node in ast.walk(tree):
        if not isinstance(node, (ast.Module, *_DEFINITIONS)):
            continue
        unwanted: list[ast.AST] = [node.body[0]] if ast.get_docstring(node) and len(node.body) > 1 else []
        if isinstance(node, ast.ClassDef) and not keeps_examples:
            getters = [member for member in node.body if getattr(member, "name", "") in EXAMPLE_GETTERS]
            unwanted += getters if len(unwanted) + len(getters) < len(node.body) else []
        unwanted += [each for each in getattr(node, "decorator_list", ()) if "'compile'" in ast.dump(each)]
        for part in unwanted:
            yield from _line_numbers(part)


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    names = {node.id for node in stored if isinstance(node.ctx, ast.Store)}
    return names if isinstance(statement, _ASSIGNMENTS) else set()


def _is_effect(statement: ast.stmt, code: str) -> bool:
    if isinstance(statement, _DEFINITIONS):
        return any("register" in ast.dump(decorator) for decorator in statement.decorator_list)
    return bool(code) and not _bound_by(statement) and not _TRIES_THE_MODEL.search(code)
