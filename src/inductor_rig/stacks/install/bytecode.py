"""An environment's bytecode, without which every job's imports take twice as long.

Python runs whatever bytecode has the right header. So an environment keeps only what was compiled here from
its listed files. Compiling torch and transformers takes most of a build, so what another environment has
already compiled is copied.
"""

import hashlib
import math
import os
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from inductor_rig.devices.discovery import this_machine
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.file_list import Changes, FileList, is_bytecode
from inductor_rig.stacks.store import ENVIRONMENTS, Entry

_MOST_DONORS = 4
_MOST_PROCESSES = 16


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python*/site-packages"))


def compile_bytecode(files: FileList, log: BuildLog) -> None:
    """Replace all the bytecode of a new environment, and list the environment's files with it."""
    files.take_all()
    for path in filter(is_bytecode, files):
        (files.folder / path).unlink(missing_ok=True)
    wanted = _sources_by_bytecode(files)
    for donor in _donors():
        wanted = {path: source for path, source in wanted.items() if not _copied(path, source, donor, files)}
        if not wanted:
            break
    _compile(files.folder, wanted.values(), log)
    files.take_all()


def restore_bytecode(files: FileList, changes: Changes, log_name: str) -> None:
    """In an environment that is otherwise intact, remove unknown bytecode and compile what is lacking."""
    for path in (*changes.changed, *changes.added):
        with suppress(IsADirectoryError):
            (files.folder / path).unlink(missing_ok=True)
    if lacking := [*changes.changed, *changes.missing]:
        sources = _sources_by_bytecode(files)
        _compile(
            files.folder, [sources[path] for path in lacking if path in sources], BuildLog.begin(log_name)
        )
        files.take(lacking)


def _sources_by_bytecode(files: FileList) -> dict[str, str]:
    """Each Python file among the packages, by the path at which Python looks for its bytecode."""
    site = site_packages(files.folder / "venv")
    prefix = f"{site.relative_to(files.folder)}/"
    suffix = f".cpython-{site.parent.name.removeprefix('python').replace('.', '')}.pyc"
    found = {}
    for source in files:
        if source.startswith(prefix) and source.endswith(".py") and files.sha256(source):
            folder, _, name = source.rpartition("/")
            found[f"{folder}/__pycache__/{name.removesuffix('.py')}{suffix}"] = source
    return found


def _donors() -> Iterator[FileList]:
    ready = sorted(filter(Entry.facts, Entry.all(ENVIRONMENTS)), key=Entry.last_used, reverse=True)
    for entry in ready[:_MOST_DONORS]:
        if (donor := FileList.stored_in(entry.path)) is not None:
            yield donor


def _copied(path: str, source: str, donor: FileList, files: FileList) -> bool:
    """Copy the donor's bytecode, if it was compiled from the same source and has not changed since."""
    if donor.sha256(source) != files.sha256(source):
        return False
    try:
        content = (donor.folder / path).read_bytes()
    except OSError:
        # The donor may be on its way out, and some files do not compile.
        return False
    if hashlib.sha256(content).hexdigest() != donor.sha256(path):
        return False
    (files.folder / path).parent.mkdir(exist_ok=True)
    (files.folder / path).write_bytes(content)
    return True


def _compile(folder: Path, sources: Collection[str], log: BuildLog) -> None:
    paths = sorted(f"{folder}/{source}" for source in sources)
    count = min(this_machine().cores, _MOST_PROCESSES, math.ceil(len(paths) / 100))
    # With -S no package's .pth file runs, which would import modules and write bytecode of its own.
    command: list[str | Path] = [
        folder / "venv/bin/python",
        "-I",
        "-S",
        "-Wignore",
        "-m",
        "compileall",
        "-qq",
        "-f",
    ]

    def compile_share(index: int) -> None:
        with tempfile.NamedTemporaryFile("w", prefix="inductor-rig-") as listing:
            print(*paths[index::count], sep="\n", file=listing, flush=True)
            # It fails for test data and for files meant for a newer Python, which nothing will import.
            log.attempt([*command, "--invalidation-mode=checked-hash", "-i", listing.name], os.environ)

    with ThreadPoolExecutor(max(1, count)) as pool:
        list(pool.map(compile_share, range(count)))
