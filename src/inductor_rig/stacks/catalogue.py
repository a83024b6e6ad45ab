"""Which stacks there are, which environments were built from each, and what takes the disk."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.stacks import store
from inductor_rig.stacks.disk_usage import DiskCounter
from inductor_rig.stacks.lock.secret_variables import digestible
from inductor_rig.stacks.spec.files import load_stacks, stack_files
from inductor_rig.stacks.spec.schema import Component, Stack
from inductor_rig.stacks.store import BYTECODE, COMPILE_CACHES, ENVIRONMENTS, Entry, digest_of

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
    cache_size: int = 0
    """The part of `size` that its compile caches take."""
    last_used: float | None = None
    """In seconds since 1970."""


@dataclass(frozen=True)
class FolderListing:
    """What one folder of the home holds beside the listed stacks, such as wheels that were built."""

    name: str
    size: int
    last_used: float


@dataclass(frozen=True)
class HomeListing:
    """The home's contents. A file is counted where it comes first, so the sizes add up to the total."""

    stacks: list[StackListing]
    others: list[FolderListing]

    @property
    def size(self) -> int:
        return sum(stack.size for stack in self.stacks) + sum(folder.size for folder in self.others)


def note_origin(stack: Stack, digest: str) -> None:
    """Remember that `stack` locked to `digest`, which otherwise only locking it again could tell."""
    with suppress(OSError):
        _origins(stack).mkdir(parents=True, exist_ok=True)
        (_origins(stack) / digest).touch()


def environments_of(stack: Stack) -> list[Entry]:
    return environments_with({path.name for path in _origins(stack).glob("*")})


def environments_with(digests: Collection[str]) -> list[Entry]:
    """The environments of the locks with these digests, the most recently used first."""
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


def list_home() -> HomeListing:
    counter = DiskCounter()
    stacks = _list_stacks(counter)
    listed = {name.rpartition("-")[2] for stack in stacks for name in stack.environments}
    others = []
    for kind in (*store.QUICK_TO_REMAKE, *store.SLOW_TO_REMAKE):
        entries = [
            entry for entry in Entry.all(kind) if kind not in store.OF_A_STACK or entry.digest not in listed
        ]
        if entries:
            size = counter.taken_by(*(entry.path for entry in entries))
            others.append(FolderListing(kind, size, max(map(Entry.last_used, entries))))
    if (logs := home() / store.LOGS).is_dir():
        others.append(FolderListing(store.LOGS, counter.taken_by(logs), logs.stat().st_mtime))
    return HomeListing(stacks, sorted(others, key=lambda folder: -folder.size))


def _list_stacks(counter: DiskCounter) -> list[StackListing]:
    """The stacks in `envs/`, then the environments that came from other files or from `--set`."""
    named = dict(named_stacks())
    stacks = {name: stack for name, stack in named.items() if isinstance(stack, Stack)}
    built_as = {(entry.facts() or {}).get("name") for entry in Entry.all(ENVIRONMENTS)}
    # Two files may describe one environment. It is counted for the one that it was built as.
    sound = {
        name: _listing(name, stack.device, _describe(stack), environments_of(stack), counter)
        for name, stack in sorted(stacks.items(), key=lambda item: item[0] not in built_as)
    }
    listings = [
        StackListing(name, "", "", "broken", problem=stack.cause)
        if isinstance(stack, InputError)
        else sound[name]
        for name, stack in named.items()
    ]
    listed = {digest for listing in listings for digest in listing.environments}
    for entry in sorted(Entry.all(ENVIRONMENTS), key=Entry.last_used, reverse=True):
        if entry.name not in listed and (facts := entry.facts()):
            versions = {name: facts["versions"].get(name) for name in ("torch", "ipex", "triton", "oneapi")}
            built = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
            name = f"{facts['name']}@{entry.digest[:8]}"
            listings.append(_listing(name, facts.get("device", ""), built, [entry], counter))
    return listings


def _listing(
    name: str, device: str, components: str, entries: list[Entry], counter: DiskCounter
) -> StackListing:
    state = "in use" if any(map(Entry.is_in_use, entries)) else "ready" if entries else "not built"
    caches = (Entry(kind, entry.digest) for entry in entries for kind in (COMPILE_CACHES, BYTECODE))
    cache_size = counter.taken_by(*(cache.path for cache in caches))
    return StackListing(
        name,
        device,
        components,
        state,
        tuple(entry.name for entry in entries),
        counter.taken_by(*(entry.path for entry in entries)) + cache_size,
        cache_size=cache_size,
        last_used=max(map(Entry.last_used, entries), default=None),
    )


def _describe(stack: Stack) -> str:
    return ", ".join(f"{name} {_origin(component)}" for name, component in stack.components.items())


def _origin(component: Component) -> str:
    local = Path(component.wheel or component.path).name
    return component.version or local or f"@{component.commit[:10] or component.branch or 'HEAD'}"
