"""Writing a bundle."""

import json
import platform
import zipfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from inductor_rig import __version__, limits
from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.files import check_size
from inductor_rig.publishing.bundles import layout, stack_files
from inductor_rig.publishing.bundles.contents import BundleContents
from inductor_rig.publishing.bundles.job_files import add_job_files
from inductor_rig.publishing.formats import archive
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.results.runs import Run
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.provision import reopen
from inductor_rig.stacks.source.wheels import wheels_of


def pack(run: Run, bundle: Path, say: Say, dry_run: bool = False) -> list[str]:
    """Write the bundle, using its folder for scratch files, and give a sentence on each thing that it lacks.

    A dry run builds no stack, so it looks only at the run and the files of its jobs.
    """
    if adopted := [record for record in run.stacks if "components" not in record.source]:
        raise InputError(
            f"{run.path} ran in an interpreter that --python named, which has no lock and cannot travel.",
            f"Repeat it on a stack, with `repro --stack {adopted[0].device}`, and bundle that run.",
        )
    contents = BundleContents(bundle.parent, stored_scrubber(run))
    try:
        with ExitStack() as held:
            add_job_files(run, contents)
            of_the_run, notes = archive.members_of({run.path: Path(layout.RUN)})
            if not dry_run:
                index = _add_stacks(run, contents, held, say)
                _write(bundle, index, of_the_run, contents)
    except (OSError, UnicodeError, zipfile.BadZipFile) as error:
        raise InfrastructureError(f"Cannot make the bundle: {error}.", "The run is unchanged.") from error
    return [*notes, *dict.fromkeys(contents.lacks)]


def _add_stacks(run: Run, contents: BundleContents, held: ExitStack, say: Say) -> layout.BundleIndex:
    stacks, entries = {}, list[layout.BundledEntry]()
    for record in run.stacks:
        environment = held.enter_context(reopen(record, say))
        say(f"Packing the stack {record.name}")
        stack = LockedStack.from_document(record.source)
        stacks[record.name] = stack_files.add_stack(stack, environment, contents)
        entries += stack_files.add_own_wheels(stack, held.enter_context(wheels_of(stack, say)), contents)
        jobs = [job for job in run.plan.jobs if job.config.stack == record.name]
        entries += stack_files.add_harness_trees(stack, jobs, environment, contents)
    return layout.BundleIndex(
        format=layout.FORMAT,
        tool=__version__,
        machine=platform.machine(),
        stacks=stacks,
        entries=tuple({entry.folder: entry for entry in entries}.values()),
        folders=tuple(sorted(contents.folders)),
        lacks=tuple(dict.fromkeys(contents.lacks)),
    )


def _write(
    bundle: Path, index: layout.BundleIndex, of_the_run: list[archive.Member], contents: BundleContents
) -> None:
    files = [*contents.members.values(), *(member.path for member in of_the_run)]
    check_size("The bundle", sum(file.lstat().st_size for file in files), limits.BUNDLE)
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        packed.writestr(layout.INDEX, json.dumps(asdict(index), indent=1) + "\n")
        for member in of_the_run:
            if member.path.is_file() and not member.path.is_symlink():
                packed.write(archive.without_secrets(member, contents.scratch / "scrubbed"), member.name)
        for name, file in sorted(contents.members.items()):
            packed.write(file, name, zipfile.ZIP_STORED if file.suffix == ".whl" else None)
