"""What a stack is made of, in the words that every report uses."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from inductor_rig.credentials import HIDDEN, holds_secret
from inductor_rig.errors import InputError, first_few
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.lock.locked import InputFiles, LockedComponent, LockedStack, Patches

_HASH_SHOWN = 12


def described(record: StackRecord) -> dict[str, str]:
    """Its components, and then all that was done to them."""
    return components_of(record) | modifications_of(record)


def components_of(record: StackRecord) -> dict[str, str]:
    """Each as "VERSION at COMMIT", or as the one of these that is known."""
    versions = versions_of(record)
    found = {}
    for name in {**versions, **record.commits}:
        found[name] = " at ".join(filter(None, [versions.get(name), record.commits.get(name)]))
    return found


def versions_of(record: StackRecord) -> dict[str, str]:
    """The versions seen inside the stack, and those of the user's own components from an index."""
    own = {name: locked.version for name, locked in _lock_of(record).components.items() if locked.version}
    return {**record.versions, **own, **record.versions}


def modifications_of(record: StackRecord) -> dict[str, str]:
    """All that a version or a commit does not tell, such as `torch patches`. Empty for stock packages."""
    lock = _lock_of(record)
    found = {
        f"{name} {key}": text
        for name, component in lock.components.items()
        for key, text in _of_component(component)
        if text
    }
    for name, paths in record.left_out_of_patches.items():
        found[f"{name} patches leave out"] = first_few(paths)
    return found | {"env": _variables(lock.env)} if lock.env else found


def own_changes_of(record: StackRecord) -> dict[str, str]:
    """The modifications that can put code into the stack which is in no release or commit."""
    kinds = (" patches", " tree", " post_install")
    return {name: text for name, text in modifications_of(record).items() if name.endswith(kinds)}


def packages_of(record: StackRecord) -> dict[str, str]:
    """Every installed package, with its version and a digest of its files."""
    entries = {name: entry.partition(" ") for name, entry in record.packages.items()}
    return {name: f"{version} (files {digest})" for name, (version, _, digest) in entries.items()}


def _of_component(component: LockedComponent) -> Iterator[tuple[str, str]]:
    yield "wheel", component.wheel and _file(component.wheel, component.sha256)
    yield "tree", component.path and _file(component.path, component.sha256)
    yield "submodules", ", ".join(f"{path} at {commit}" for path, commit in component.submodules.items())
    yield "patches", _files(component.patches)
    yield "build_env", _variables(component.build_env)
    yield "build_requires", ", ".join(component.build_requires)
    yield "compiler", component.compiler
    yield "post_install", shlex.join(component.post_install)
    yield "post_install_inputs", _files(component.post_install_inputs)


def _files(entries: Sequence[Patches | InputFiles]) -> str:
    return ", ".join(_file(entry.pattern, entry.sha256) for entry in entries)


def _file(path: str, sha256: str) -> str:
    """The file without this host's folders, so that the same file elsewhere is no difference."""
    name = PurePath(path).name if PurePath(path).is_absolute() else path
    return f"{name} ({sha256[:_HASH_SHOWN]})"


def _variables(variables: Mapping[str, str]) -> str:
    shown = {name: HIDDEN if holds_secret(name, value) else value for name, value in variables.items()}
    return " ".join(f"{name}={value}" for name, value in sorted(shown.items()))


def _lock_of(record: StackRecord) -> LockedStack:
    """The record's lock. It is empty for --python, and if it cannot be read, so as not to cost a report."""
    try:
        return LockedStack.from_document(record.source)
    except InputError:
        return LockedStack(record.name, "", record.device)
