"""Building stacks and single components ahead of a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from inductor_rig.devices.discovery import select_cards
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locking import lock, lock_alone
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source.wheels import wheel_of
from inductor_rig.stacks.spec.files import Stack, load_stacks
from inductor_rig.stacks.spec.schema import TORCH

MAIN_SUITE = "huggingface"


def choose_stacks(reference: str | None, overrides: Sequence[str]) -> tuple[Stack, ...]:
    """A named stack needs no GPU here, so that one host can build for others."""
    return load_stacks(reference or select_cards(None)[0].device, overrides)


def build_environments(
    stacks: Sequence[Stack], requirements: Sequence[str] | None, say: Say
) -> Iterator[Environment]:
    """By default with what the main job needs, so that it finds the same environment."""

    def needs(stack: Stack) -> Sequence[str]:
        usual = [MAIN_SUITE] if TORCH in stack.components else []
        return usual if requirements is None else requirements

    for locked in [lock(stack, needs(stack), say) for stack in stacks]:
        with provide(locked, say) as environment:
            yield environment


def build_wheels(stacks: Sequence[Stack], name: str, say: Say) -> Iterator[Path]:
    """Each stack's wheel of one component, having checked that it installs alone and imports."""
    for stack in stacks:
        if name not in stack.components or not stack.components[name].from_source:
            raise InputError(
                f"The stack {stack.name} does not build {name} from source.", "Give --commit REF."
            )
        if not stack.components[name].install:
            raise InputError(
                f"The stack {stack.name} only checks {name} out.", "Leave its `install` key out."
            )
    for locked in {each.digest: each for each in (lock_alone(stack, name, say) for stack in stacks)}.values():
        with wheel_of(locked, name, say) as wheel, provide(locked, say):
            yield wheel
