"""Every task, for `tasks.py`, the Nox sessions and the `inductor-rig` script alike."""

from collections.abc import Sequence

from invoke.collection import Collection
from invoke.program import Program

from inductor_rig import __version__

namespace = Collection()


def main(arguments: Sequence[str] | None = None) -> None:
    program = Program(name="inductor-rig", binary="inductor-rig", namespace=namespace, version=__version__)
    program.run(None if arguments is None else ["inductor-rig", *arguments])
