"""The command whose stack was not built. Its jobs depend on the built stack, so `resume` gives it again."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from inductor_rig.credentials import masked_arguments
from inductor_rig.errors import InputError
from inductor_rig.files import write_atomically
from inductor_rig.workflows.run_dir import COMMAND


@dataclass(frozen=True)
class StoredCommand:
    name: str
    options: dict[str, bool | str | list[str]]
    """As they were typed, by name."""
    working_folder: str

    @property
    def has_secret(self) -> bool:
        values = [value if isinstance(value, list) else [str(value)] for value in self.options.values()]
        texts = [text for value in values for text in value]
        words = [*texts, *" ".join(texts).split()]
        return masked_arguments(words) != words


def store_command(command: StoredCommand, run_folder: Path) -> None:
    """Store it unless it has a secret. Without the file, `resume` asks for the command to be given again."""
    if not command.has_secret:
        with suppress(OSError):
            write_atomically(run_folder / COMMAND, json.dumps(asdict(command), indent=1) + "\n")


def stored_command(run_folder: Path) -> StoredCommand | None:
    try:
        command = TypeAdapter(StoredCommand).validate_json((run_folder / COMMAND).read_bytes())
    except (OSError, ValidationError):
        return None
    if Path(command.working_folder) != Path.cwd():
        raise InputError(
            f"{run_folder} was begun in {command.working_folder}, where its stack and its paths are found.",
            "Resume it from that folder.",
        )
    return command
