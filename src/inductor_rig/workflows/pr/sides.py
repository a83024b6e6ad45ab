"""The ways to say which two stacks `pr` compares: two refs, a patch, or the stacks themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock, lock_matrix
from inductor_rig.stacks.lock.varying import at_commit, moved_pins, with_patches
from inductor_rig.stacks.source import git, history
from inductor_rig.stacks.spec.files import Stack, load_stacks
from inductor_rig.workflows.bisect.endpoints import only_stack, require_built_stack, with_ref
from inductor_rig.workflows.new_run import RunOptions


@dataclass(frozen=True)
class Head:
    """What the options have chosen, from which both sides are locked."""

    stacks: Sequence[Stack]
    requirements: Sequence[str]
    additions: Sequence[str]
    """The overrides that add what the jobs need, which `stacks` have already."""


@dataclass(frozen=True)
class TwoRefs:
    """A pull request's head, and its merge base with the branch that it is to go into."""

    component: str
    base: str
    head: str

    def applied_to(self, run_options: RunOptions) -> RunOptions:
        git.check_ref(self.base)
        return with_ref(run_options, self.component, self.head)

    def locks(self, head: Head, say: Say) -> tuple[LockedStack, LockedStack]:
        newer = replace(lock(only_stack(head.stacks), head.requirements, say), untrusted=True)
        repo, last = newer.components[self.component].repo, newer.components[self.component].commit
        if not (first := history.merge_base(repo, git.resolve_ref(repo, self.base, say), last)):
            raise InputError(
                f"{self.base} and {self.head} share no history.", "Is the repository a shallow clone?"
            )
        say(f"{self.component}: {last[:10]} against its merge base, {first[:10]}")
        older = at_commit(newer, self.component, first, say)
        for name in moved_pins(older, newer):
            before, after = (stack.components[name].commit[:10] for stack in (older, newer))
            say(f"{name}: {after} against {before}, as each side's torch pins it")
        return older, newer


@dataclass(frozen=True)
class WithPatches:
    """The stack as it is, and with more patches to one component."""

    component: str
    files: tuple[Path, ...]

    def applied_to(self, run_options: RunOptions) -> RunOptions:
        require_built_stack(run_options, self.component)
        return run_options

    def locks(self, head: Head, say: Say) -> tuple[LockedStack, LockedStack]:
        # A patch is mostly a pull request's diff, which anyone may have written.
        plain = replace(lock(only_stack(head.stacks), head.requirements, say), untrusted=True)
        patched = with_patches(plain, self.component, self.files, say)
        say(f"{self.component}: with {', '.join(file.name for file in self.files)} against without")
        return plain, patched


@dataclass(frozen=True)
class TwoStacks:
    """The stack that the options choose, and another: a member of the same matrix, a name or a file."""

    base: str

    def applied_to(self, run_options: RunOptions) -> RunOptions:
        if run_options.machine_options.python:
            raise InputError("pr compares two stacks that it builds.", "Give --stack instead of --python.")
        return run_options

    def locks(self, head: Head, say: Say) -> tuple[LockedStack, LockedStack]:
        others = [stack for stack in head.stacks if stack.name != self.base]
        is_member = len(head.stacks) > 1 and len(others) < len(head.stacks)
        if is_member:
            older, newer = next(stack for stack in head.stacks if stack.name == self.base), only_stack(others)
        else:
            older, newer = only_stack(load_stacks(self.base, head.additions)), only_stack(head.stacks)
        if older.device != newer.device:
            raise InputError(
                f"{older.name} is a stack for {older.device}, and {newer.name} one for {newer.device}.",
                "Both sides run on the same GPU, so choose two stacks for one device.",
            )
        base, changed = lock_matrix([older, newer], head.requirements, say)
        sameness = ", which are the same stack" if base.digest == changed.digest else ""
        say(f"{newer.name} against {older.name}{sameness}")
        return base, changed


Sides = TwoRefs | WithPatches | TwoStacks
