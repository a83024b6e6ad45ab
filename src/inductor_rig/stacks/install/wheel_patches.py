"""Patching a ready-made wheel: a diff of its repository is applied to its installed Python files."""

import base64
import csv
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from inductor_rig.errors import InputError, first_few
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.wheel_layout import WheelLayout, is_compiled, record_file
from inductor_rig.stacks.lock.locked import LockedComponent, Patches
from inductor_rig.stacks.source.patches import Patch, patches_in
from inductor_rig.stacks.store import file_digest


def refuse_compiled_changes(name: str, entries: Sequence[Patches]) -> None:
    """Refuse patches of which a part could not take effect in a wheel. This needs nothing installed."""
    for patch in patches_in(entries):
        compiled = [path for path in patch.paths() if is_compiled(name, path)]
        if compiled or patch.moves_a_submodule:
            raise InputError(
                f"{patch.name} changes compiled code ({compiled[0] if compiled else 'a submodule'}), "
                f"which cannot be patched in a wheel of {name}.",
                f"Build {name} from source with --set {name}.commit=REF, or take that part out of the patch.",
            )


def patch_wheel(name: str, component: LockedComponent, site: Path, log: BuildLog) -> list[str]:
    """Apply the patches of a component that is installed in `site`. Returns the files that were left out."""
    layout = WheelLayout.of(name, component.distribution, site)
    patched: set[Path] = set()
    left_out: set[str] = set()
    for patch in patches_in(component.patches):
        new = patch.new_paths()
        places = {path: layout.installed(path, path in new) for path in patch.paths()}
        installed = {path: place for path, place in places.items() if place}
        _keep_unpatched({*installed.values()} - patched, site)
        _apply(name, patch, installed, places.keys() - installed.keys(), log)
        patched.update(installed.values())
        left_out.update(places.keys() - installed.keys())
    if not patched:
        raise InputError(
            f"{name}: the patches change no file of its wheel, only {first_few(sorted(left_out))}.",
            "Is it the right component? Make the patch with `git diff` at the repository's root.",
        )
    record = record_file(site, component.distribution)
    _keep_unpatched([record], site)
    _update_record(record, patched)
    return sorted(left_out)


def unpatched(site: Path) -> Path:
    """The folder, laid out as `site` is, with the wheels' own copies of the files that were patched."""
    return site.parents[3] / "unpatched"


def _keep_unpatched(files: Collection[Path], site: Path) -> None:
    """Copy them aside, so that a bundle can have the wheel after it has left its index."""
    for file in filter(Path.is_file, files):
        copy = unpatched(site) / file.relative_to(site)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _apply(
    name: str, patch: Patch, installed: dict[str, Path], left_out: Collection[str], log: BuildLog
) -> None:
    """Apply it to copies that are laid out as in the repository, and put those in place of the files."""
    # git knows a renamed file by its new name. One that leaves the wheel must go all the same.
    leaving = {new for old, new in patch.renames().items() if old in installed}
    # torch's build wraps each header that it installs in an #if.
    has_header = any(path.endswith(".h") for path in installed)
    with tempfile.TemporaryDirectory(prefix="inductor-rig-") as folder:
        tree = Path(folder)
        for path, place in installed.items():
            _move(place, tree / path)
        patch.apply(name, tree, log, {*left_out} - leaving, wrapped=has_header)
        for path, place in installed.items():
            _move(tree / path, place)
    for place in installed.values():
        # The empty folder of a deleted package could still be imported.
        with suppress(OSError):
            os.removedirs(place.parent)


def _move(source: Path, target: Path) -> None:
    """Move a file that may not exist, as before it is created or after it is deleted."""
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def _update_record(record: Path, patched: Collection[Path]) -> None:
    """List the files as they now are. The digest by which a run knows a package's files is of this list."""
    site = record.parent.parent
    rows = [
        row for row in csv.reader(record.read_text().splitlines()) if row and site / row[0] not in patched
    ]
    for file in sorted(filter(Path.is_file, patched)):
        digest = base64.urlsafe_b64encode(bytes.fromhex(file_digest(file))).decode().rstrip("=")
        rows.append([str(file.relative_to(site)), f"sha256={digest}", str(file.stat().st_size)])
    with record.open("w", newline="") as listing:
        csv.writer(listing, lineterminator="\n").writerows(rows)
