"""What a new lock takes over from an earlier one, so that the two differ only in what was changed."""

from dataclasses import dataclass, replace

from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Patches
from inductor_rig.stacks.lock.resolution import Resolution
from inductor_rig.stacks.spec.schema import ONEAPI, Stack

ORIGIN_KEYS = (
    "version",
    "wheel",
    "path",
    "repo",
    "commit",
    "branch",
    "distribution",
    "flavour",
    "submodules",
)


@dataclass(frozen=True)
class Held:
    lock: LockedStack
    stack: Stack
    """What was asked for to get `lock`."""
    renewed: frozenset[tuple[str, str]] = frozenset()
    """The keys, by component, that are looked up afresh even if they say the same, as a file's path may."""

    def has_same(self, stack: Stack, name: str, *keys: str) -> bool:
        """Whether `stack` asks for the same as before in these keys of its component `name`."""
        before, now = self.stack.components.get(name), stack.components.get(name)
        if before is None or now is None:
            return before is now
        return all(
            getattr(before, key) == getattr(now, key) and (name, key) not in self.renewed for key in keys
        )

    def component(self, stack: Stack, name: str, *keys: str) -> LockedComponent | None:
        """The locked component, if `stack` asks for the same in these keys of it."""
        return self.lock.components.get(name) if self.has_same(stack, name, *keys) else None

    def has_checked_patches(self, name: str, patches: tuple[Patches, ...]) -> bool:
        """Whether the earlier lock has the same patches on a wheel, so that their files need not be read."""
        before = self.lock.components.get(name)
        return before is not None and not before.from_source and before.patches == patches

    def likeness_to(self, stack: Stack) -> int:
        """How much of `stack` is asked for as it was here."""
        same = [name for name in stack.components if self.has_same(stack, name, *ORIGIN_KEYS)]
        return len(same) + (stack.python == self.stack.python)

    def with_same_files(self, resolution: Resolution, python: str) -> Resolution:
        """`resolution`, in which a package that has kept its version also keeps its hashes."""
        if python != self.lock.python:
            return resolution
        same = {
            package: release.hashes
            for package, release in self.lock.releases.items()
            if release.hashes and resolution.versions.get(package) == release.version
        }
        return replace(resolution, hashes={**resolution.hashes, **same})

    def has_oneapi_for(self, stack: Stack) -> bool:
        """Whether the choice of oneAPI stands. It depends on the device, and on what is compiled."""
        return (
            self is not NOTHING
            and self.has_same(stack, ONEAPI, "version", "path", "runtime")
            and stack.device == self.stack.device
            and _compiled(stack) == _compiled(self.stack)
        )

    def has_packages_for(self, draft: LockedStack) -> bool:
        """Whether `draft`, which has no packages yet, needs just those of the earlier lock."""
        return _what_decides_packages(draft) == _what_decides_packages(self.lock)


NOTHING = Held(LockedStack("", "", ""), Stack())


def _compiled(stack: Stack) -> set[str]:
    return {name for name, given in stack.components.items() if given.from_source and given.install}


def _what_decides_packages(stack: LockedStack) -> object:
    components = {
        name: (
            locked.distribution,
            locked.version,
            locked.wheel and locked.sha256,
            # One whose version has yet to be chosen has none, like one from source.
            bool(locked.repo or locked.path),
            locked.install,
            bool(locked.post_install),
        )
        for name, locked in stack.components.items()
    }
    requirements = stack.request and stack.request.packages
    return stack.python, stack.device, stack.indexes, stack.oneapi, components, requirements
