"""Reading a user's Python file without running it."""

import ast
import importlib.util
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.files import MIB

_LIMIT = 16 * MIB
_MAKES_NAMES = {"globals", "locals", "vars", "type", "setattr", "exec"}
_PLAIN_BASES = {"object", "ABC", "abc.ABC", "Exception", "torch.autograd.Function"}
_MODULE_BASES = ("nn.", "torch.nn.")


def parse(path: Path) -> ast.Module:
    try:
        if path.stat().st_size > _LIMIT:
            raise InputError(
                f"{path} is larger than the limit of {_LIMIT // MIB} MiB.", "Is it the right file?"
            )
        return ast.parse(importlib.util.decode_source(path.read_bytes()), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", "Check the path.") from error
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid Python: {error}.", "Correct it, and save it as UTF-8."
        ) from error


def model_classes(path: Path) -> list[str] | None:
    """The modules that have `get_example_inputs`, or None where only running the file can tell."""
    tree = parse(path)
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assigned = any(
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr == "get_example_inputs"
        for node in ast.walk(tree)
    )
    if (
        assigned
        or names & _MAKES_NAMES
        or any(node not in tree.body or node.decorator_list for node in classes)
    ):
        return None
    is_module: dict[str, bool] = {}
    has_inputs: dict[str, bool] = {}
    for node in classes:
        bases = [ast.unparse(base) for base in node.bases]
        if not all(
            base in is_module or base in _PLAIN_BASES or base.startswith(_MODULE_BASES) for base in bases
        ):
            return None
        own = any("get_example_inputs" in _bound_by(statement) for statement in node.body)
        has_inputs[node.name] = own or any(has_inputs.get(base) for base in bases)
        is_module[node.name] = any(is_module.get(base, base.startswith(_MODULE_BASES)) for base in bases)
    return [name for name in is_module if is_module[name] and has_inputs[name]]


def defines(path: Path, name: str) -> bool:
    return name in _bound_by(parse(path))


def _bound_by(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return names
