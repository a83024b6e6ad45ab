"""The files that go into a bundle. The user's own are checked for secrets on their way in."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from inductor_rig import limits
from inductor_rig.credentials import has_credentials
from inductor_rig.errors import InputError
from inductor_rig.files import MIB
from inductor_rig.publishing.bundles.layout import member_for
from inductor_rig.results.journal import MANIFEST
from inductor_rig.scrubbing import Scrubber, is_binary

_OF_KEYS = (
    *("*.pem", "*.key", "*.p12", "id_rsa*", "id_ecdsa*", "id_ed25519*", "credentials*", "secrets*"),
    *(".env*", "*.env", ".netrc", ".git-credentials", ".pypirc", ".npmrc", "pip.conf", "token", "*_tokens"),
)
"""The names of files in which keys and passwords are kept."""
_URL = re.compile(rb"://[^\s'\"]{1,4096}")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[rn])+[\w+/:-]{9}")
"""The start of a key in PEM's form, which a service account's JSON has too."""
_TEMPLATE = re.compile(rb"[{$<]|%s|=$")
"""What shows that a URL only has a place for a secret, which the program fills in."""


class BundleContents:
    def __init__(self, scratch: Path, scrubber: Scrubber) -> None:
        self.scratch = scratch
        """For the files that are made for the bundle."""
        self.members: dict[str, Path] = {}
        self.folders: set[str] = set()
        self.lacks: list[str] = []
        self._scrubber = scrubber

    def require(self, file: Path, member: str = "") -> None:
        """Add a file that must arrive as it is."""
        if self._holds_secret(file):
            raise InputError(
                f"{file} holds a secret, such as a password in a URL, and the run cannot do without it.",
                "Have it read the secret from a variable, and start a new run.",
            )
        self.members[member or member_for(file)] = file

    def offer(self, file: Path, member: str = "") -> None:
        """Add a file that the jobs may read, unless it may hold a secret."""
        if (member := member or member_for(file)) in self.members:
            return
        has_name_of_key = any(path.match(name) for path in (file, file.resolve()) for name in _OF_KEYS)
        if (has_name_of_key and file.suffix != ".py") or self._holds_secret(file):
            self.lacks.append(f"{file} is left out, as it may hold a secret.")
        else:
            self.members[member] = file

    def add_folder(self, folder: Path, is_needed: bool = True) -> None:
        """Add a folder of the user's, without hidden files. One that is not surely needed must be small."""
        if not is_needed and _is_output(folder):
            return
        files = list(files_in(folder))
        if not is_needed and sum(file.stat().st_size for file in files) > limits.BUNDLED_FOLDER:
            self.lacks.append(
                f"{folder} is left out, as it is larger than {limits.BUNDLED_FOLDER // MIB} MiB."
            )
            return
        self.folders.add(str(folder))
        for file in files:
            self.offer(file)

    def add_sources(self, tree: Path, member: str, is_users: bool) -> None:
        """Add a component's sources. What comes from a repository is taken as it is."""
        for file in files_in(tree, is_source=True):
            name = f"{member}/{file.relative_to(tree)}"
            if is_users:
                self.offer(file, name)
            else:
                self.members[name] = file

    def _holds_secret(self, file: Path) -> bool:
        """Whether it has one of the run's secrets, or is text with a private key or a secret in a URL."""
        if not file.stat().st_size:
            return False
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if any(content.find(os.fsencode(secret)) >= 0 for secret in self._scrubber.secrets):
                return True
            if is_binary(file):
                return False
            if _PRIVATE_KEY.search(content):
                return True
            urls = _URL.findall(content)
        return any(has_credentials(os.fsdecode(url)) and not _TEMPLATE.search(url) for url in urls)


def _is_output(folder: Path) -> bool:
    """Whether it is an environment, a run or a cache."""
    return any((folder / name).exists() for name in ("pyvenv.cfg", MANIFEST, "CACHEDIR.TAG"))


def files_in(folder: Path, is_source: bool = False, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below `folder`. A bundle has no links, so they are followed, but not back to one `above`."""
    if folder.resolve() in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name in (".git", "__pycache__") or (path.name.startswith(".") and not is_source):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and (is_source or not _is_output(path)):
            yield from files_in(path, is_source, (*above, folder.resolve()))
