"""The tasks that build, list and remove stacks, and check the machine."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.arguments import DryRunArguments, JsonArguments, optional, switch
from inductor_rig.cli.commands import command, print_json
from inductor_rig.cli.options.machine import BuiltStackArguments, MachineArguments, StackArguments
from inductor_rig.cli.parsers import (
    absolute_path,
    byte_count,
    comma_list,
    positive_number,
    run_path,
    whole_number,
)
from inductor_rig.errors import ExitCode, InputError

if TYPE_CHECKING:
    from inductor_rig.stacks.retention import Retention


def _say(message: str) -> None:
    # Standard output is kept for the paths that scripts read.
    print(message, file=sys.stderr, flush=True)


def _size(count: int) -> str:
    from humanize import naturalsize

    return naturalsize(count, binary=True)


def _ago(moment: float) -> str:
    from humanize import naturaltime

    return naturaltime(time.time() - moment)


class EnvArguments(BuiltStackArguments):
    requirements = optional(
        "Files in requirements/ to install too, by name, or none. "
        "Default: huggingface, which `accuracy` uses.",
        comma_list,
    )
    run = optional("Instead, the stack that this run or bundle had. Of several, --stack names one.", run_path)


@command
def env(arguments: EnvArguments) -> ExitCode:
    """Build a stack, or every stack of a matrix, and print the path of its interpreter."""
    from inductor_rig.stacks.description import versions_of
    from inductor_rig.workflows.build import build_environments, choose_stacks, environments_of_run

    if arguments.run:
        if given := arguments.given_among(EnvArguments.set, EnvArguments.requirements):
            raise InputError(f"{given[0].flag} does not apply to the stack of a --run.", "Leave it out.")
        environments = environments_of_run(arguments.run, arguments.stack, _say)
    else:
        requirements = () if arguments.requirements == ("none",) else arguments.requirements
        environments = build_environments(
            choose_stacks(arguments.stack, arguments.set, _say), requirements, _say
        )
    for environment in environments:
        versions = ", ".join(f"{name} {version}" for name, version in versions_of(environment.record).items())
        _say(f"{environment.record.name} is ready: {versions}")
        print(environment.python, flush=True)
    return ExitCode.OK


class BuildArguments(BuiltStackArguments):
    commit = optional("A commit, short commit, tag, branch or pull/N/head. Default: the stack's.", str)
    repo = optional("A URL or a folder. Default: the stack's, else upstream's.", str)


def _build(name: str, arguments: BuildArguments) -> ExitCode:
    from inductor_rig.workflows.build import build_wheels, choose_stacks

    named = {"repo": arguments.repo, "commit": arguments.commit}
    overrides = [*arguments.set, *(f"{name}.{key}={value}" for key, value in named.items() if value)]
    for wheel in build_wheels(choose_stacks(arguments.stack, overrides, _say), name, _say):
        print(wheel, flush=True)
    return ExitCode.OK


@command
def build_triton(arguments: BuildArguments) -> ExitCode:
    """Build Triton's wheel, check that it installs alone and imports, and print its path."""
    return _build("triton", arguments)


@command
def build_torch(arguments: BuildArguments) -> ExitCode:
    """Build torch's wheel, check that it installs alone and imports, and print its path."""
    return _build("torch", arguments)


@command
def build_ipex(arguments: BuildArguments) -> ExitCode:
    """Build IPEX's wheel against the stack's torch, check that it imports, and print its path."""
    return _build("ipex", arguments)


@command
def stacks(arguments: JsonArguments) -> ExitCode:
    """List the stacks, with the disk that each takes and its last use, and what else takes the disk."""
    from inductor_rig.locations import home
    from inductor_rig.stacks.catalogue import list_home

    listing = list_home()
    if arguments.json:
        print_json({**asdict(listing), "size": listing.size})
        return ExitCode.OK
    from inductor_rig.cli.output.screen import show_table

    rows = [
        (
            stack.name,
            stack.device,
            stack.state,
            _size(stack.size) if stack.size else "",
            _size(stack.cache_size) if stack.size else "",
            _ago(stack.last_used) if stack.last_used else "",
            stack.problem or stack.components,
        )
        for stack in listing.stacks
    ]
    show_table(rows, ("STACK", "DEVICE", "STATE", "SIZE", "OF IT CACHES", "LAST USED", "COMPONENTS"))
    if listing.others:
        print()
        others = [(folder.name, _size(folder.size), _ago(folder.last_used)) for folder in listing.others]
        show_table(others, ("BESIDE THESE", "SIZE", "LAST USED"))
    print(f"\n{home()} takes {_size(listing.size)}.")
    return ExitCode.OK


class CleanArguments(DryRunArguments):
    stack = optional(
        "Only this stack's environments and caches, by its name in `invoke stacks` or its file.", str
    )
    older_than = optional("Only what has not been used for this many days.", positive_number)
    keep = optional(
        "Keep this many of the stacks that were used last, or of the newest runs.", whole_number(0)
    )
    max_size = optional("Remove the oldest only until the rest fits this size, such as 20GB.", byte_count)
    all = switch("Also remove wheels built from source, git mirrors and the builds' downloads.")
    runs = optional(
        "Instead, remove the logs and artefacts of the old runs in this folder. Their results stay.",
        absolute_path,
    )


@command
def clean(arguments: CleanArguments) -> ExitCode:
    """Free disk by removing environments, compile caches and checkouts that are not in use."""
    from inductor_rig.stacks.retention import Retention

    retention = Retention(arguments.older_than or 0, arguments.keep, arguments.max_size)
    if arguments.runs:
        _prune_runs(arguments.runs, retention, arguments)
    else:
        _clean_home(retention, arguments)
    return ExitCode.OK


def _clean_home(retention: "Retention", arguments: CleanArguments) -> None:
    from inductor_rig.stacks import cleaning
    from inductor_rig.stacks.catalogue import list_home

    if arguments.stack and arguments.all:
        raise InputError(
            "Wheels and mirrors are shared, so --all cannot apply to one --stack.", "Give one of them."
        )
    digests = _digests_of(arguments.stack) if arguments.stack else None
    removed, freed = ("Would remove", "Would free") if arguments.dry_run else ("Removed", "Freed")
    removals = []
    for removal in cleaning.clean(
        cleaning.CleanOptions(arguments.all, retention, digests), arguments.dry_run
    ):
        removals.append(removal)
        what = f"{removal.entry.kind}/{removal.entry.name} {removal.label}".strip()
        print(f"Kept {what}: in use" if removal.in_use else f"{removed} {what}")
    print(f"{freed} {_size(sum(removal.freed for removal in removals))}.")
    if any(removal.label and not removal.in_use for removal in removals):
        print("Their packages are also in uv's cache, which `uv cache clean` frees.")
    is_limited = retention.max_size is not None and not arguments.dry_run
    if is_limited and (size := list_home().size) > (retention.max_size or 0):
        print(f"{_size(size)} is left, which is in use, is kept by another option, or needs --all.")


def _prune_runs(folder: Path, retention: "Retention", arguments: CleanArguments) -> None:
    from inductor_rig.stacks.retention import Retention
    from inductor_rig.workflows.pruning import prune_runs

    if given := arguments.given_among(CleanArguments.stack, CleanArguments.all):
        raise InputError(f"{given[0].flag} does not apply to --runs.", "Clean the stacks in a second call.")
    if retention == Retention():
        raise InputError(
            "--runs needs to know which runs are old.", "Give --keep, --older-than or --max-size."
        )
    pruned, freed = ("Would prune", "Would free") if arguments.dry_run else ("Pruned", "Freed")
    total = 0
    for run, size in prune_runs(folder, retention, arguments.dry_run):
        total += size or 0
        print(f"Kept {run}: in use" if size is None else f"{pruned} {run}")
    print(f"{freed} {_size(total)}.")


def _digests_of(name_or_file: str) -> set[str]:
    from inductor_rig.stacks.catalogue import environments_named, environments_of
    from inductor_rig.stacks.spec.files import load_stacks, stack_files

    entries = environments_named(name_or_file)
    if not entries or name_or_file in stack_files():
        entries += [entry for stack in load_stacks(name_or_file) for entry in environments_of(stack)]
    return {entry.digest for entry in entries}


class DoctorArguments(StackArguments, JsonArguments):
    compile = switch(
        "Also build the stack, and run the machine check on each GPU. The stack options imply it."
    )
    gpus = MachineArguments.gpus


@command
def doctor(arguments: DoctorArguments) -> ExitCode:
    """Check devices, masks, drivers, compilers, oneAPI and disk. Exits 2 if one rules out a run."""
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows.doctor.diagnosis import Severity
    from inductor_rig.workflows.doctor.kernel import try_kernel
    from inductor_rig.workflows.doctor.machine import examine
    from inductor_rig.workflows.resolve import MachineOptions

    chosen = MachineOptions(arguments.stack, arguments.set, arguments.python, arguments.gpus)
    findings = list(examine())
    if arguments.compile or chosen.names_a_stack or chosen.gpus:
        findings += try_kernel(chosen, TerminalProgress(arguments.json))
    if arguments.json:
        print_json({"findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print(f"{finding.level:8} {finding.topic:9} {finding.text}")
            if finding.remedy:
                print(f"{'':18} {finding.remedy}")
    return ExitCode.BAD_INPUT if any(finding.level is Severity.FAULT for finding in findings) else ExitCode.OK


TASKS = (env, build_triton, build_torch, build_ipex, stacks, clean, doctor)
