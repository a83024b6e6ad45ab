"""Resolving, once and before anything is built, every ref and version that a stack leaves open."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.gpus import CPU
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import Say, naming_stack, quiet
from inductor_rig.stacks.catalogue import note_origin
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.variables import extended, inherited
from inductor_rig.stacks.install.wheel_patches import refuse_compiled_changes
from inductor_rig.stacks.install.wheel_requirements import requirements_of_wheel
from inductor_rig.stacks.lock import post_install, torch_builds, torch_pins
from inductor_rig.stacks.lock.builds import BUILD_KEYS, lock_build
from inductor_rig.stacks.lock.held import NOTHING, ORIGIN_KEYS, Held
from inductor_rig.stacks.lock.ipex_compat import check_pairing, release_of
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Patches, Request
from inductor_rig.stacks.lock.origins import lock_origin, origin_of
from inductor_rig.stacks.lock.resolution import Resolution, ResolveRequest, Wanted, resolve
from inductor_rig.stacks.source import git, recipes, source_trees
from inductor_rig.stacks.source.patches import lock_patches
from inductor_rig.stacks.spec.requirements import name_of, read_requirements
from inductor_rig.stacks.spec.schema import IPEX, ONEAPI, PINNED, TORCH, TRITON, Component, Stack, split_patch

__all__ = ["LockedStack", "Locker", "lock", "lock_matrix"]


def lock(
    stack: Stack, requirements: Sequence[str] = (), say: Say = quiet, for_jobs: bool = True
) -> LockedStack:
    """The stack's lock. `requirements` names what the suites need, over which its own packages win."""
    return lock_matrix([stack], requirements, say, for_jobs)[0]


def lock_matrix(
    stacks: Sequence[Stack], requirements: Sequence[str] = (), say: Say = quiet, for_jobs: bool = True
) -> list[LockedStack]:
    """The members of a matrix. What they share is looked up once, so they differ only along its axes."""
    suite_packages = [line for name in requirements for line in read_requirements(name)]
    earlier: list[Held] = []
    for stack in stacks:
        nearest = max(earlier, key=lambda held: held.likeness_to(stack), default=NOTHING)
        with naming_stack(stack.name):
            locker = Locker(stack, suite_packages, say, nearest)
            locked = locker.lock_whole(for_jobs)
        note_origin(stack, locked.digest)
        earlier.append(Held(locked, locker.stack))
    return [held.lock for held in earlier]


class Locker:
    """Locks each component when it is first needed, since one may depend on another's tree.

    Whatever is asked for as it was for `held` keeps what it has there, unless it follows what has changed.
    """

    def __init__(self, stack: Stack, suite_packages: Sequence[str], say: Say, held: Held = NOTHING) -> None:
        self.stack = stack
        self.say = say
        self.held = held
        self.oneapi = held.lock.oneapi if held.has_oneapi_for(stack) else oneapi.choose(stack)
        self.provided: set[str] = set()
        """Packages that the caller will add."""
        self.kept: Sequence[str] = ()
        """Packages that stay even if nothing asks for them."""
        from_files = [line for name in stack.requirements for line in read_requirements(name)]
        self._requirements = _layered(stack.packages, from_files, suite_packages)
        self._components: dict[str, LockedComponent] = {}
        self._origins: dict[str, LockedComponent] = {}

    def lock_whole(self, for_jobs: bool = True) -> LockedStack:
        if self._lacks_triton():
            self._add_pinned_triton(for_jobs)
        return self.lock([name for name in self.stack.components if name != ONEAPI])

    def lock(self, names: Sequence[str]) -> LockedStack:
        # What is local or in git comes first, so that a mistake there is found before any index is asked.
        for name in names:
            self.component(name)
        self._check_pairing(names)
        if not self.oneapi and {TORCH, IPEX} & {*names} and not self.held.has_oneapi_for(self.stack):
            self._take_default_toolkit()
        if self.held.has_packages_for(self._draft(names)):
            resolution = Resolution(self.held.lock.packages, self.held.lock.hashes)
        else:
            resolution = self._resolve(names, self._packages(names))
        self._check_pairing(names)
        return replace(self._draft(names), packages=resolution.versions, hashes=resolution.hashes)

    def component(self, name: str) -> LockedComponent:
        """The locked component. One from an index may have its version only after `lock`."""
        if name not in self._components:
            given = self.stack.components[name]
            locked = self._with_build(name) if given.from_source else self._origin(name)
            patches = tuple(self._patches(name, index) for index in range(len(given.patches)))
            if not (given.from_source or self.held.has_checked_patches(name, patches)):
                refuse_compiled_changes(name, patches)
            before = self.held.component(self.stack, name, "post_install", "post_install_inputs")
            if before and self.stack.env == self.held.lock.env:
                inputs = before.post_install_inputs
            else:
                inputs = post_install.lock_inputs(given, extended(os.environ, self.stack.env))
            self._components[name] = replace(
                locked, patches=patches, post_install=given.post_install, post_install_inputs=inputs
            )
        return self._components[name]

    def _draft(self, names: Sequence[str]) -> LockedStack:
        """The lock, but for its packages."""
        stack = self.stack
        asked = {name: replace(given, build_env={}) for name, given in stack.components.items()}
        refs = [
            ref
            for given in asked.values()
            for ref in (given.commit, given.branch, *given.submodules.values())
        ]
        return LockedStack(
            name=stack.name,
            python=stack.python,
            device=stack.device,
            components={name: self.component(name) for name in names},
            required_by_builds=self.held.lock.required_by_builds,
            request=Request(asked, self._requirements),
            oneapi=self.oneapi,
            indexes=stack.indexes,
            public_indexes=torch_builds.public_indexes(stack),
            env=stack.env,
            pass_env=stack.pass_env,
            untrusted=self.held.lock.untrusted or any(map(git.is_pull_request, refs)),
            relocation=self.held.lock.relocation,
        )

    def _lacks_triton(self) -> bool:
        """Whether it builds torch for a GPU, and gets a Triton from nowhere."""
        components = self.stack.components
        torch = components.get(TORCH)
        if self.stack.device == CPU or TRITON in components:
            return False
        if not (torch and torch.from_source and torch.install):
            return False
        before = self.held.lock.components.get(TORCH)
        variables = extended(inherited(), {**(before.build_env if before else {}), **torch.build_env})
        packages = [*self._requirements, *variables.get("PYTORCH_EXTRA_INSTALL_REQUIREMENTS", "").split("|")]
        scripted = any("triton" in word for given in components.values() for word in given.post_install)
        return not scripted and set(map(name_of, packages)).isdisjoint(torch_builds.TRITON_DISTRIBUTIONS)

    def _add_pinned_triton(self, required: bool) -> None:
        stack, read = self.stack, source_trees.reader(self._mirrored(TORCH))
        problem = f"A torch from source brings no Triton, which jobs on {stack.device} need"
        if any(map(read, recipes.recipe_for(TRITON).pin_files_for(stack.device))):
            self.say(f"{problem}: taking the commit that it pins")
            self.stack = replace(stack, components={**stack.components, TRITON: Component(commit=PINNED)})
        elif required:
            raise InputError(f"{problem}, and this one pins none.", "Set triton.commit or triton.version.")
        else:
            self.say(f"{problem}, and this one pins none")

    def _take_default_toolkit(self) -> None:
        if toolkit := oneapi.default_toolkit(self.stack):
            self.say(f"Compiling for XPU with oneAPI {toolkit.version}. --set oneapi.version chooses another")
            self.oneapi = toolkit

    def _origin(self, name: str) -> LockedComponent:
        if name not in self._origins:
            self._origins[name] = self._held_origin(name) or self._new_origin(name)
        return self._origins[name]

    def _held_origin(self, name: str) -> LockedComponent | None:
        """The component's origin in the held lock, if that still stands."""
        given, before = self.stack.components[name], self.held.component(self.stack, name, *ORIGIN_KEYS)
        is_pinned = given.commit == PINNED
        is_for_other_device = (given.version or is_pinned) and self.stack.device != self.held.lock.device
        if before is None or is_for_other_device or (is_pinned and self._has_moved(TORCH)):
            return None
        return origin_of(before)

    def _new_origin(self, name: str) -> LockedComponent:
        given, device = self.stack.components[name], self.stack.device
        if given.commit == PINNED:
            files = recipes.recipe_for(name).pin_files_for(device)
            given = replace(
                given, commit=torch_pins.pinned_commit(name, files, self._torch_alone(), self.say)
            )
        return lock_origin(name, given, device, self.say)

    def _has_moved(self, name: str) -> bool:
        """Whether the component has another origin than in the held lock."""
        before = self.held.lock.components.get(name)
        return before is None or origin_of(before) != self._origin(name)

    def _mirrored(self, name: str) -> LockedComponent:
        """Its origin, whose files can then be read. A held commit may be in no mirror on this host."""
        origin = self._origin(name)
        if origin.repo:
            git.resolve_ref(origin.repo, origin.commit, self.say)
        return origin

    def _with_build(self, name: str) -> LockedComponent:
        given, device = self.stack.components[name], self.stack.device
        locked = self.held.component(self.stack, name, *BUILD_KEYS)
        if locked is None or self._has_moved(name) or device != self.held.lock.device:
            locked = lock_build(name, given, self._mirrored(name), device, self.held)
        return locked

    def _patches(self, name: str, index: int) -> Patches:
        """The files of one entry of a component's `patches`. Those in another's tree follow its commit."""
        holder, pattern = split_patch(self.stack.components[name].patches[index])
        before = self.held.component(self.stack, name, "patches")
        if before and not (holder and self._has_moved(holder)):
            return before.patches[index]
        if not holder:
            return lock_patches(pattern)
        origin = self._origin(holder)
        if origin.path:
            return lock_patches(str(Path(origin.path, pattern)))
        return lock_patches(pattern, origin.repo, origin.commit)

    def _torch_alone(self) -> LockedStack:
        """The stack's torch, to read its pins from."""
        stack, found = self.stack, Resolution()
        if stack.components[TORCH].version:
            found, torch = self._resolve([TORCH], ()), origin_of(self.component(TORCH))
        else:
            torch = self._mirrored(TORCH)
        public = torch_builds.public_indexes(stack)
        alone = LockedStack("", stack.python, stack.device, {TORCH: torch}, found.versions, found.hashes)
        return replace(alone, indexes=stack.indexes, public_indexes=public)

    def _resolve(self, names: Sequence[str], packages: Sequence[str]) -> Resolution:
        stack = self.stack
        indexed = {name: self.component(name) for name in names if stack.components[name].version}
        # Chosen once: a nightly published meanwhile must not part torch from the commits that it pins.
        unchosen = {name: stack.components[name] for name in indexed if not indexed[name].version}
        wanted = {
            name: Wanted(
                locked.distribution, unchosen[name].version if name in unchosen else f"==={locked.version}"
            )
            for name, locked in indexed.items()
        }
        request = ResolveRequest(
            python=stack.python,
            device=stack.device,
            flavour=torch_builds.torch_flavour(stack) if TORCH in unchosen else torch_builds.ANY,
            components=wanted,
            packages=packages,
            without=sorted(self._supplied([name for name in names if name not in indexed])),
            indexes=stack.indexes,
            public_indexes=torch_builds.public_indexes(stack),
            floats=any(stack.components[name].floats for name in indexed if not self._held_origin(name)),
            preferred={name: release.version for name, release in self.held.lock.releases.items()},
        )
        resolution = resolve(request, self.say)
        for name, locked in indexed.items():
            self._components[name] = replace(locked, version=resolution.versions[locked.distribution])
        return self.held.with_same_files(resolution, stack.python)

    def _supplied(self, names: Sequence[str]) -> set[str]:
        """The packages that those components, the stack's Triton and its oneAPI toolkit stand for."""
        own = {locked.distribution for locked in map(self.component, names) if locked.install}
        tritons = torch_builds.TRITON_DISTRIBUTIONS if TRITON in self.stack.components else ()
        return {*own, *tritons, *self.provided, *oneapi.displaced(self.oneapi)}

    def _packages(self, names: Sequence[str]) -> list[str]:
        implied = list(self.kept)
        if any(given.post_install for given in self.stack.components.values()):
            implied.append("pip")
        if self.oneapi and not self.oneapi.toolkit:
            implied.append(f"{oneapi.runtime_distribution(self.oneapi)}=={self.oneapi.version}.*")
        supplied = self._supplied(names)
        wheels = [Path(locked.wheel) for locked in map(self.component, names) if locked.wheel]
        of_wheels = [line for wheel in wheels for line in requirements_of_wheel(wheel)]
        packages = dict.fromkeys([*_layered(self._requirements, implied), *of_wheels])
        return [line for line in packages if name_of(line) not in supplied]

    def _check_pairing(self, names: Sequence[str]) -> None:
        def release(name: str) -> str:
            asked = torch_builds.exact(self.stack.components[name])
            return release_of(self.component(name)) or str(asked or "")

        if IPEX in names and TORCH in names:
            check_pairing(release(TORCH), release(IPEX))


def _layered(*layers: Sequence[str]) -> tuple[str, ...]:
    """The requirements of all the layers, less those whose version an earlier layer has decided."""
    chosen: set[str] = set()
    decided: set[str] = set()
    for layer in layers:
        chosen.update(line for line in layer if name_of(line) not in decided)
        # A bare name asks for a package, and leaves its version to whoever pins one.
        decided.update(name_of(line) for line in layer if re.search(r"[<>=~]", line.partition(";")[0]))
    return tuple(sorted(chosen))
