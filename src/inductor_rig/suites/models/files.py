"""The models in a user's file. The file is only read, unless nothing but running it can tell."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.results.settings import ModelRecipe
from inductor_rig.suites import static_scan
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import Target
from inductor_rig.worker.parameters.protocol import InventoryParameters
from inductor_rig.worker.protocol import SNIPPET

_INPUT_GETTERS = {"get_example_inputs", "get_example_calls", "get_inputs"}
_KERNELBENCH_MODELS = ("Model", "ModelNew")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_FORMS = (
    "Give an nn.Module class a get_example_inputs() method, or define get_example_inputs() beside a "
    "function, or get_inputs() beside a class called Model, or have the file call what it compiles."
)


def recipes_in(path: Path, target: Target, backend: str) -> list[ModelRecipe] | None:
    """A recipe for each model, or None if only the built stack can tell. `backend` is `--backend`."""
    tree = static_scan.parse(path)
    classes = static_scan.model_classes(tree)
    names: Sequence[str] = classes or []
    if classes is None and not _is_script(tree):
        if not target.environment:
            return None
        question = InventoryParameters(models_in=str(path))
        names = ask_stack(target, "inventory", vars(question), f"import {path}").names
    if not names and _defines_inputs(tree):
        backend_file, _, backend_function = backend.rpartition(":")
        names = _models_beside_inputs(tree, backend_function if backend_file == str(path) else "")
    form = None
    if not names and _uses_compile(tree):
        if not target.environment:
            return None
        question = InventoryParameters(compiled_in=str(path))
        names, form = ask_stack(target, "inventory", vars(question), f"run {path}").names, SNIPPET
    if not names:
        raise InputError(f"{path} has no model.", _FORMS)
    return [ModelRecipe(source="file", path=str(path), class_name=name, form=form) for name in names]


def _defines_inputs(tree: ast.Module) -> bool:
    return bool(_INPUT_GETTERS & _top_level_names(tree))


def _top_level_names(tree: ast.Module) -> set[str]:
    names = set()
    for statement in tree.body:
        if isinstance(statement, _DEFINITIONS):
            names.add(statement.name)
        else:
            names |= static_scan.bound_by(statement)
    return names


def _uses_compile(tree: ast.Module) -> bool:
    return any(_is_compile(node) for node in ast.walk(tree))


def _is_compile(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr == "compile":
        return not (isinstance(node.value, ast.Name) and node.value.id == "re")
    return isinstance(node, ast.alias) and node.name == "compile"


def _is_script(tree: ast.Module) -> bool:
    """Whether it compiles something, and surely has no class with example inputs."""
    return (
        _uses_compile(tree)
        and "get_example_inputs" not in static_scan.bound_by(tree)
        and not _imports_a_base(tree)
    )


def _imports_a_base(tree: ast.Module) -> bool:
    """Whether a class has an imported base that is not torch's, which may give it example inputs."""
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    known = {"object", "torch", "nn", *(node.name for node in classes)}
    return any(ast.unparse(base).partition(".")[0] not in known for node in classes for base in node.bases)


def _models_beside_inputs(tree: ast.Module, backend: str) -> list[str]:
    """KernelBench's classes, or else the functions and modules that nothing else in the file makes use of."""
    defined = _top_level_names(tree)
    if of_kernelbench := [name for name in _KERNELBENCH_MODELS if name in defined]:
        return of_kernelbench
    left_out = {*_INPUT_GETTERS, "get_init_inputs", backend}
    definitions = [statement for statement in tree.body if isinstance(statement, _DEFINITIONS)]
    left_out |= _used_by(definitions)
    candidates = [name for name in dict.fromkeys(_candidates(tree)) if name not in left_out]
    # What the file calls while it sets itself up is a helper too, unless there is nothing else.
    used_in_setup = _used_by(tree.body)
    if unused := [name for name in candidates if name not in used_in_setup]:
        return unused
    return ["model"] if "model" in defined else candidates


def _candidates(tree: ast.Module) -> Iterator[str]:
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            has_forward = any(getattr(member, "name", "") == "forward" for member in statement.body)
            is_model = has_forward and not any("Function" in ast.unparse(base) for base in statement.bases)
        elif isinstance(statement, ast.FunctionDef):
            is_registered = any(
                "register" in ast.unparse(decorator) for decorator in statement.decorator_list
            )
            is_model = not (is_registered or _only_drives(statement))
        else:
            continue
        if is_model and not statement.name.startswith("_"):
            yield statement.name


def _only_drives(statement: ast.stmt) -> bool:
    """Whether it is the file's own way of trying its models: `main`, a test, or the `__main__` block."""
    if isinstance(statement, ast.FunctionDef):
        return statement.name == "main" or statement.name.startswith("test_")
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _used_by(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that the statements use, other than to try a model or to call themselves."""
    used = set()
    for statement in statements:
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if isinstance(statement, _DEFINITIONS):
            names.discard(statement.name)
        elif any(_tries_a_model(node) for node in ast.walk(statement)):
            continue
        if not _only_drives(statement):
            used |= names
    return used


def _tries_a_model(node: ast.AST) -> bool:
    """Whether a statement at the top of the file that holds `node` is trying a model, not building one."""
    return _is_compile(node) or (isinstance(node, ast.Name) and node.id in _INPUT_GETTERS)
