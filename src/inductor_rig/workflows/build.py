"""Building stacks and single components ahead of a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from inductor_rig.devices.discovery import select_gpus
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.unusable import UnusableGpuError
from inductor_rig.errors import InputError, RigError, StackError, unknown
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.alone import lock_alone, with_stack_packages
from inductor_rig.stacks.lock.locking import LockedStack, lock_matrix
from inductor_rig.stacks.moved_names import warn_of_moved_names
from inductor_rig.stacks.provision import provide, reopen
from inductor_rig.stacks.source.wheels import wheels_of
from inductor_rig.stacks.spec.files import Stack, load_stacks
from inductor_rig.stacks.spec.schema import TORCH

MAIN_SUITE = "huggingface"


def choose_stacks(reference: str | None, overrides: Sequence[str], say: Say) -> tuple[Stack, ...]:
    """The named stacks, or this host's default. Those need no GPU here, so one host can build for others."""
    try:
        reference = reference or select_gpus(None)[0].device
    except UnusableGpuError as error:
        # A container that only builds often sees its host's GPUs on the bus, and is given none.
        say(f"{error.cause} Taking the stack {CPU}; --stack names another.")
        reference = CPU
    return load_stacks(reference, overrides)


def build_environments(
    stacks: Sequence[Stack], requirements: Sequence[str] | None, say: Say
) -> Iterator[Environment]:
    """Each stack's environment, by default with the main job's packages, so that the main job reuses it."""
    if requirements is None:
        requirements = [MAIN_SUITE] if TORCH in stacks[0].components else []
    for locked in lock_matrix(stacks, requirements, say, for_jobs=False):
        with provide(locked, say) as environment:
            warn_of_moved_names(environment, say)
            yield environment


def environments_of_run(path: Path, stack: str | None, say: Say) -> Iterator[Environment]:
    """The environment of each stack of a run or a bundle, or of the one named, built again if it is gone."""
    from inductor_rig.workflows.resume import run_or_bundle

    with run_or_bundle(path, say) as run:
        records = {record.name: record for record in run.stacks}
        if stack and stack not in records:
            raise unknown("stack of the run", stack, records)
        for name in [stack] if stack else records:
            with reopen(records[name], say) as environment:
                yield environment


def build_wheels(stacks: Sequence[Stack], name: str, say: Say) -> Iterator[Path]:
    """Each stack's wheel of one component, having checked that it installs and imports."""
    for stack in stacks:
        if name not in stack.components or not stack.components[name].from_source:
            raise InputError(
                f"The stack {stack.name} does not build {name} from source.", "Give --commit REF."
            )
        if not stack.components[name].install:
            raise InputError(
                f"The stack {stack.name} only checks {name} out.", "Leave its `install` key out."
            )
    locks = [(lock_alone(stack, name, say), stack) for stack in stacks]
    for alone, stack in {locked.digest: (locked, stack) for locked, stack in locks}.values():
        with wheels_of(alone, say) as wheels:
            try:
                _check_import(alone, stack, say)
            except RigError as error:
                kept = f"The wheel was built, and is kept: {wheels[name]}"
                raise type(error)(error.cause, f"{error.remedy}\n{kept}".lstrip("\n")) from error
            yield wheels[name]


def _check_import(alone: LockedStack, stack: Stack, say: Say) -> None:
    """Check that the wheel imports alone, or else beside torch and the stack's packages.

    Some commits import what they do not declare, as Triton did torch in the summer of 2025.
    """
    try:
        with provide(alone, say):
            return
    except StackError as error:
        needs_torch = "No module named 'torch'" in error.cause
        if not (needs_torch or stack.packages or stack.requirements):
            raise
        say(error.cause)
    say(f"Checking it again beside {'torch' if needs_torch else 'the packages of the stack'}")
    with provide(with_stack_packages(alone, stack, needs_torch, say), say):
        pass
