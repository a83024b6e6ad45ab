"""Packing an installed package into a wheel again, which needs neither its index nor uv's cache."""

import csv
import io
import os
import zipfile
from collections.abc import Iterator
from email import message_from_string
from importlib.metadata import PathDistribution
from pathlib import Path

from inductor_rig.errors import StackError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.bytecode import site_packages
from inductor_rig.stacks.install.file_list import is_bytecode
from inductor_rig.stacks.install.uv import Installer, create_venv
from inductor_rig.stacks.install.wheel_patches import unpatched
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.spec.requirements import name_of

_FROM_A_FILE = "direct_url.json"
_OF_THE_INSTALLER = ("INSTALLER", "REQUESTED", "RECORD", _FROM_A_FILE, "uv_cache.json", "uv_build.json")
_SCRIPTS = ("console_scripts", "gui_scripts")


def index_packages(stack: LockedStack, venv: Path, scratch: Path) -> dict[str, Path]:
    """By name, the metadata folder of each package that the environment has from an index, as it came.

    Those that a `post_install` may have changed are installed afresh, in `scratch`.
    """
    installed = {name: info for name, info in _installed_in(venv) if not (info / _FROM_A_FILE).exists()}
    changed = [name for name in stack.releases if stack.has_post_install or name not in installed]
    if not changed:
        return installed
    log = BuildLog.begin(f"bundle-{stack.digest}")
    python, fallbacks = create_venv(scratch, stack.python, log), (stack.indexes, stack.public_indexes)
    installer = Installer(python, log, fallbacks, stack.untrusted, stack.relocation.wheels)
    what = "packages: the unchanged copies for the bundle"
    try:
        installer.install(what, list(map(stack.requirement, changed)), "--no-deps", cached=False)
    except StackError as error:
        # The usual remedy, `clean`, would remove what may be the last copy of these packages.
        raise StackError(
            error.cause,
            "A post_install may have changed the installed ones, so a bundle needs them from their index. "
            f"Offer them there, or through UV_FIND_LINKS.\nLog: {log.path}",
        ) from error
    return installed | dict(_installed_in(scratch))


def _installed_in(venv: Path) -> Iterator[tuple[str, Path]]:
    for info in sorted(site_packages(venv).glob("*.dist-info")):
        yield name_of(info.stem.rpartition("-")[0]), info


def repack(info: Path, folder: Path) -> Path:
    """Write into `folder` the wheel of the package with that metadata folder, as it was before any patch."""
    distribution, venv = PathDistribution(info), info.parents[3]
    scripts = {f"bin/{point.name}" for point in distribution.entry_points if point.group in _SCRIPTS}
    left_out = {f"{info.name}/{name}" for name in _OF_THE_INSTALLER}
    wheel, record = folder / _file_name(info), io.StringIO()
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(
        wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as packed:
        listing = _as_it_came(info / "RECORD", info.parent).read_text()
        for name, *facts in filter(None, csv.reader(listing.splitlines())):
            file = Path(os.path.normpath(info.parent / name))
            in_venv = os.path.relpath(file, venv)
            if name in left_out or in_venv in scripts or (is_bytecode(f"/{name}") and not file.exists()):
                continue
            # An installer puts what is under `data` at the top of the environment.
            member = name if file.is_relative_to(info.parent) else f"{info.stem}.data/data/{in_venv}"
            packed.write(_as_it_came(file, info.parent), member)
            csv.writer(record).writerow([member, *facts])
        packed.writestr(f"{info.name}/RECORD", f"{record.getvalue()}{info.name}/RECORD,,\n")
    return wheel


def _as_it_came(file: Path, site: Path) -> Path:
    if file.is_relative_to(site) and (kept := unpatched(site) / file.relative_to(site)).is_file():
        return kept
    return file


def _file_name(info: Path) -> str:
    tags = [
        tag.strip().split("-") for tag in message_from_string((info / "WHEEL").read_text()).get_all("Tag", ())
    ]
    compressed = (".".join(dict.fromkeys(part)) for part in zip(*tags, strict=True))
    name, _, version = info.stem.rpartition("-")
    return f"{name.replace('-', '_')}-{version}-{'-'.join(compressed) or 'py3-none-any'}.whl"
