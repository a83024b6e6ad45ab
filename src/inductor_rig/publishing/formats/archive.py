"""A run as one file, which unpacks to what every task reads."""

import os
import tarfile
from collections.abc import Sequence
from pathlib import Path

from inductor_rig.errors import InfrastructureError
from inductor_rig.results.journal import MANIFEST, RESULTS
from inductor_rig.results.load import result_files

SUFFIX = ".tar.gz"
HEADERS = {"ContentType": "application/gzip"}


def contents(given: Sequence[Path]) -> dict[Path, Path]:
    """Each path with its name in the archive. Of an outside folder, only the result files are taken."""
    paths = [path.parent if path.name in (MANIFEST, RESULTS) else path for path in map(Path.resolve, given)]
    files = [file for path in paths for file in result_files(path)]
    top = os.path.commonpath([each.parent for each in (*paths, *files)])
    return {file: file.relative_to(top) for file in files}


def pack(members: dict[Path, Path], archive: Path) -> None:
    """A link inside a run stays a link, so nothing outside the run is sent with it."""
    try:
        with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
            for path, name in members.items():
                packed.add(path.resolve(), str(name))
    except OSError as error:
        raise InfrastructureError(f"Cannot make the archive: {error}.", "The run is unchanged.") from error
