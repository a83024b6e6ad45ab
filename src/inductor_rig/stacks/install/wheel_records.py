"""Whether installed files are those of their wheels, by the RECORD that each wheel brings.

uv checks a wheel's hash once, when it unpacks the wheel into its cache. The files there may have been edited
since, through any environment that links to them.
"""

import base64
import csv
import posixpath
from collections import defaultdict
from dataclasses import dataclass

from inductor_rig.stacks.install.bytecode import site_packages
from inductor_rig.stacks.install.file_list import FileList, is_bytecode
from inductor_rig.stacks.spec.requirements import name_of

_OF_THE_VENV = ("_virtualenv.py", "_virtualenv.pth")


@dataclass(frozen=True)
class Departures:
    distributions: dict[str, str]
    """By name, the version of each distribution of which a file is changed or missing."""
    unlisted: list[str]
    """The files among the packages that no wheel lists."""


def departures_from_records(files: FileList) -> Departures:
    site = site_packages(files.folder / "venv")
    prefix = f"{site.relative_to(files.folder)}/"
    # Two wheels may bring the same path, and then either one's file is right.
    expected: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for record in site.glob("*.dist-info/RECORD"):
        for path, digest, *_ in filter(None, csv.reader(record.read_text(errors="replace").splitlines())):
            expected[posixpath.normpath(prefix + path)][record.parent.stem] = digest
    distributions = {}
    for path, by_owner in expected.items():
        if not is_bytecode(path) and not any(
            _fits(files.sha256(path), digest) for digest in by_owner.values()
        ):
            for owner in by_owner:
                name, _, version = owner.partition("-")
                distributions[name_of(name)] = version
    installed = (path for path in files if path.startswith(prefix) and files.sha256(path))
    unlisted = [
        path
        for path in installed
        if path not in expected and not is_bytecode(path) and path.removeprefix(prefix) not in _OF_THE_VENV
    ]
    return Departures(distributions, unlisted)


def _fits(sha256: str | None, recorded: str) -> bool:
    """Whether a file is as its RECORD says, which may give no hash for it, or one of another kind."""
    if sha256 is None or not recorded.startswith("sha256="):
        return sha256 is not None
    encoded = base64.urlsafe_b64encode(bytes.fromhex(sha256)).decode().rstrip("=")
    # Some wheels spell it in hexadecimal, against the specification.
    return recorded.removeprefix("sha256=").rstrip("=") in (encoded, sha256)
