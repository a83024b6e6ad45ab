"""A run as one file, which unpacks to what every task reads."""

import json
import os
import shutil
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from inductor_rig import limits
from inductor_rig.errors import InfrastructureError
from inductor_rig.files import check_size
from inductor_rig.results.findings import unscrubbed_scripts
from inductor_rig.results.journal import MANIFEST, RESULTS, journal_lines, read_manifest
from inductor_rig.results.load import result_files
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.scrubbing import Scrubber, is_binary

SUFFIX = ".tar.gz"
HEADERS = {"ContentType": "application/gzip"}

_TEXT_SUFFIXES = (".json", ".jsonl", ".log", ".md", ".xml", ".html", ".js", ".csv", ".tsv", ".txt", ".py")
"""Files that are text even where a job has printed a zero byte into them."""


def contents(given: Sequence[Path]) -> dict[Path, Path]:
    """Each path with its name in the archive. Of an outside folder, only the result files are taken."""
    paths = [path.parent if path.name in (MANIFEST, RESULTS) else path for path in map(Path.resolve, given)]
    files = [file for path in paths for file in result_files(path)]
    top = os.path.commonpath([path.parent for path in (*paths, *files)])
    return {file: file.relative_to(top) for file in files}


@dataclass(frozen=True)
class Member:
    path: Path
    name: str
    scrubber: Scrubber
    is_text: bool


def members_of(sources: Mapping[Path, Path]) -> tuple[list[Member], list[str]]:
    """What to pack of the `contents`, and notes on what is left out. A file past its limit is refused."""
    members, notes = [], []
    for source, name in sources.items():
        top = source.resolve()
        scrubber, withheld = Scrubber(), set[Path]()
        if top.is_dir():
            run = read_manifest(top)
            scrubber, withheld = stored_scrubber(run), unscrubbed_scripts(run)
        if withheld:
            notes.append(
                f"The reproducers of {name} are left out, as an earlier release may have saved a secret in "
                "them. Run explain again to include them."
            )
        for path in (top, *sorted(top.rglob("*"))):
            if path not in withheld:
                members.append(Member(path, str(name / path.relative_to(top)), scrubber, _is_text(path)))
    return members, notes


def _is_text(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or (path.suffix not in _TEXT_SUFFIXES and is_binary(path)):
        return False
    check_size(path, path.stat().st_size, limits.JOURNAL if path.name == RESULTS else limits.ARCHIVED_TEXT)
    return True


def pack(members: Sequence[Member], archive: Path) -> None:
    """Write the archive. A link inside a run stays a link, so nothing outside the run is sent with it."""
    try:
        with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
            for member in members:
                _add(packed, member, archive.with_name("scrubbed"))
    except (OSError, zipfile.BadZipFile) as error:
        raise InfrastructureError(f"Cannot make the archive: {error}.", "The run is unchanged.") from error


def _add(packed: tarfile.TarFile, member: Member, scratch: Path) -> None:
    if without_secrets(member, scratch) == member.path:
        packed.add(member.path, member.name, recursive=False)
        return
    entry = packed.gettarinfo(member.path, member.name)
    entry.type, entry.size = tarfile.REGTYPE, scratch.stat().st_size
    with scratch.open("rb") as scrubbed:
        packed.addfile(entry, scrubbed)


def without_secrets(member: Member, scratch: Path) -> Path:
    """The file to pack: `scratch`, filled with a scrubbed copy, or the member itself if it needs none."""
    path, scrubber = member.path, member.scrubber
    is_plain_file = path.is_file() and not path.is_symlink()
    if member.is_text:
        with scratch.open("wb") as target:
            _copy_text(path, scrubber, target)
    elif is_plain_file and path.suffix == ".xlsx" and zipfile.is_zipfile(path):
        _copy_workbook(path, scrubber, scratch)
    elif is_plain_file and scrubber.secrets:
        shutil.copyfile(path, scratch)
        scrubber.overwrite_in(scratch)
    else:
        return path
    return scratch


def _copy_workbook(path: Path, scrubber: Scrubber, copy: Path) -> None:
    """Copy a workbook without its secrets. It is a zip of XML files, which hold each failure's reason."""
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as target:
        for part in source.infolist():
            check_size(path, part.file_size, limits.ARCHIVED_TEXT)
            with source.open(part) as content, target.open(part.filename, "w") as scrubbed:
                scrubber.copy_text(content, scrubbed)


def _copy_text(path: Path, scrubber: Scrubber, target: BinaryIO) -> None:
    if path.name == RESULTS:
        target.writelines(_scrubbed_json(line, scrubber) for line in journal_lines(path))
    elif path.suffix == ".json":
        target.write(_scrubbed_json(path.read_bytes(), scrubber, indent=1))
    else:
        with path.open("rb") as source:
            scrubber.copy_text(source, target)


def _scrubbed_json(content: bytes, scrubber: Scrubber, indent: int | None = None) -> bytes:
    """JSON without its secrets. Only strings are scrubbed, as a secret may look like a key or a number."""
    as_text = scrubber.data(content)
    if as_text == content:
        return content
    try:
        return json.dumps(scrubber.json(json.loads(content)), indent=indent).encode() + b"\n"
    except (ValueError, RecursionError):
        return as_text
