"""Which stacks there are, and which environments were built from each. It needs no network."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.stacks.lock.secret_variables import digestible
from inductor_rig.stacks.spec.files import load_stacks, stack_files
from inductor_rig.stacks.spec.schema import Component, Stack
from inductor_rig.stacks.store import COMPILE_CACHES, ENVIRONMENTS, Entry, digest_of

_ORIGINS = "origins"


@dataclass(frozen=True)
class StackListing:
    name: str
    device: str
    components: str
    state: str
    """`in use`, `ready`, `not built`, or `broken` for a file that cannot be read."""
    environments: tuple[str, ...] = ()
    """Their digests, the most recently used first."""
    size: int = 0
    """In bytes, with compile caches."""
    problem: str = ""


def note_origin(stack: Stack, digest: str) -> None:
    """Remember that `stack` locked to `digest`, which otherwise only locking it again could tell."""
    with suppress(OSError):
        _origins(stack).mkdir(parents=True, exist_ok=True)
        (_origins(stack) / digest).touch()


def environments_of(stack: Stack) -> list[Entry]:
    digests = {path.name for path in _origins(stack).glob("*")}
    entries = [
        entry
        for entry in Entry.all(ENVIRONMENTS)
        if (facts := entry.facts()) and facts.get("digest_before_builds", entry.digest) in digests
    ]
    return sorted(entries, key=Entry.last_used, reverse=True)


def environments_named(name: str) -> list[Entry]:
    """The environments built under `name` whatever `--set` said, or the one listed as `name@digest`."""
    built = ((entry, facts["name"]) for entry in Entry.all(ENVIRONMENTS) if (facts := entry.facts()))
    return [entry for entry, label in built if name in (label, f"{label}@{entry.digest[:8]}")]


def _origins(stack: Stack) -> Path:
    return home() / _ORIGINS / digest_of(digestible(asdict(replace(stack, name=""))))


def named_stacks() -> Iterator[tuple[str, Stack | InputError]]:
    """Every stack in `envs/` by its id, and the error of every file there that is broken."""
    for name in stack_files():
        try:
            yield from ((stack.name, stack) for stack in load_stacks(name))
        except InputError as error:
            yield name, error


def list_stacks() -> list[StackListing]:
    """The stacks in `envs/`, then the environments that came from other files or from `--set`."""
    listings = [
        _listing(name, stack.device, _describe(stack), environments_of(stack))
        if isinstance(stack, Stack)
        else StackListing(name, "", "", "broken", problem=stack.cause)
        for name, stack in named_stacks()
    ]
    listed = {digest for listing in listings for digest in listing.environments}
    for entry in sorted(Entry.all(ENVIRONMENTS), key=Entry.last_used, reverse=True):
        if entry.name not in listed and (facts := entry.facts()):
            versions = {name: facts["versions"].get(name) for name in ("torch", "ipex", "triton", "oneapi")}
            built = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
            listings.append(
                _listing(f"{facts['name']}@{entry.digest[:8]}", facts.get("device", ""), built, [entry])
            )
    return listings


def _listing(name: str, device: str, components: str, entries: list[Entry]) -> StackListing:
    state = "in use" if any(map(_is_in_use, entries)) else "ready" if entries else "not built"
    folders = [Entry(kind, entry.name).path for entry in entries for kind in (ENVIRONMENTS, COMPILE_CACHES)]
    size = sum({status.st_ino: status.st_size for status in files_under(*folders)}.values())
    return StackListing(name, device, components, state, tuple(entry.name for entry in entries), size)


def _is_in_use(entry: Entry) -> bool:
    with entry.if_unused() as unused:
        return not unused


def _describe(stack: Stack) -> str:
    return ", ".join(f"{name} {_origin(component)}" for name, component in stack.components.items())


def _origin(component: Component) -> str:
    local = Path(component.wheel or component.path).name
    return component.version or local or f"@{component.commit[:10] or component.branch or 'HEAD'}"


def files_under(*folders: Path) -> Iterator[os.stat_result]:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                # Jobs may be writing their caches meanwhile.
                with suppress(OSError):
                    yield os.lstat(f"{parent}/{name}")
