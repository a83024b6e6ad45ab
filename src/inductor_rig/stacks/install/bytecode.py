"""Compiling an environment's bytecode, without which every job's imports take twice as long.

Compiling torch and transformers takes most of a build, so what another environment has already compiled
is linked. The files are checked by a hash of their source: Python itself would replace a wrong one.
"""

import csv
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from inductor_rig.devices.discovery import this_machine
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.store import ENVIRONMENTS, Entry

_MOST_DONORS = 8
_MOST_PROCESSES = 16


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python*/site-packages"))


def compile_bytecode(venv: Path, log: BuildLog) -> None:
    site = site_packages(venv)
    missing = _sources(site)
    suffix = f".cpython-{site.parent.name.removeprefix('python').replace('.', '')}.pyc"
    ready = sorted(filter(Entry.facts, Entry.all(ENVIRONMENTS)), key=Entry.last_used, reverse=True)
    donors = [path for entry in ready if (path := entry.path / site.relative_to(venv.parent)).is_dir()]
    for donor in donors[:_MOST_DONORS]:
        for source in missing & _sources(donor):
            folder, _, name = source[0].rpartition("/")
            cached = Path(folder, "__pycache__", name.removesuffix(".py") + suffix)
            # The donor may be on its way out, and some files do not compile.
            with suppress(OSError):
                (site / cached).parent.mkdir(exist_ok=True)
                os.link(donor / cached, site / cached)
                missing.remove(source)
    _compile(venv, sorted(str(site / path) for path, _ in missing), log)


def _sources(site: Path) -> set[tuple[str, str]]:
    """The path and hash of each Python file that was installed."""
    found: set[tuple[str, str]] = set()
    for record in site.glob("*.dist-info/RECORD"):
        with suppress(OSError):
            rows = csv.reader(line for line in record.read_text().splitlines() if ".py" in line)
            found.update((row[0], row[1]) for row in rows if row[0].endswith(".py") and row[0][0] != ".")
    return found


def _compile(venv: Path, files: list[str], log: BuildLog) -> None:
    count = min(this_machine().cores, _MOST_PROCESSES, -(-len(files) // 100))

    def compile_share(index: int) -> None:
        listing = venv / f"uncompiled-{index}"
        listing.write_text("\n".join(files[index::count]))
        options = ("-qq", "--invalidation-mode=checked-hash", "-i", listing)
        # It fails for test data and for files meant for a newer Python, which nothing will import.
        log.attempt([venv / "bin" / "python", "-I", "-Wignore", "-m", "compileall", *options], os.environ)
        listing.unlink()

    with ThreadPoolExecutor(max(1, count)) as pool:
        list(pool.map(compile_share, range(count)))
