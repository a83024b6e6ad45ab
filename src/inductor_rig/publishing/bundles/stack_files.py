"""What it takes to build a run's stack with no network: wheels, patches, sources and scripts."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.files import write_atomically
from inductor_rig.publishing.bundles.contents import BundleContents
from inductor_rig.publishing.bundles.layout import BundledEntry, BundledStack
from inductor_rig.results.records import Job
from inductor_rig.results.settings import UnitTestSettings, UpstreamSettings
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.install.repacking import index_packages, repack
from inductor_rig.stacks.lock import post_install
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.source import source_trees, working_trees
from inductor_rig.stacks.source.patches import patches_in
from inductor_rig.stacks.store import WHEELS, Entry, digest_of, file_digest
from inductor_rig.suites import checkouts
from inductor_rig.suites.unit_tests.shipped import SHIPPED


def add_stack(stack: LockedStack, environment: Environment, contents: BundleContents) -> BundledStack:
    wheels, repacked = [], {}
    venv, scratch = environment.python.parents[1], contents.scratch / stack.digest
    for name, info in index_packages(stack, venv, scratch / "venv").items():
        hashes = stack.releases[name].hashes if name in stack.releases else ()
        # A run's stacks share most packages, but only hashes say that two of them are the same.
        folder = contents.scratch / "wheels" / digest_of([info.name, hashes or stack.digest, stack.python])
        wheel = next(folder.glob("*.whl"), None) or repack(info, folder)
        wheels.append(str(wheel.relative_to(contents.scratch)))
        contents.members[wheels[-1]] = wheel
        if hashes:
            repacked[hashes[0]] = f"sha256:{file_digest(wheel)}"
    trees, patches = {}, dict[str, str]()
    for name, component in stack.components.items():
        patches |= _add_patches(component, contents)
        _add_post_install(name, component, contents)
        if name in environment.checkouts:
            trees[name] = _add_tree(name, component, contents)
    if stack.oneapi and stack.oneapi.toolkit:
        contents.lacks.append(f"The host needs oneAPI's toolkit {stack.oneapi.version} of its own.")
    return BundledStack(tuple(wheels), repacked, trees, patches)


def add_own_wheels(
    stack: LockedStack, wheels: Mapping[str, Path], contents: BundleContents
) -> Iterator[BundledEntry]:
    """Add the wheels that were given as files, and those that were built from source."""
    for name, wheel in wheels.items():
        if stack.components[name].wheel:
            contents.require(wheel)
        else:
            key = stack.wheel_key(name)
            yield (entry := BundledEntry("wheels", key, Entry(WHEELS, key).facts() or {}))
            contents.members[f"{entry.folder}/{wheel.name}"] = wheel


def add_harness_trees(
    stack: LockedStack, jobs: Sequence[Job], environment: Environment, contents: BundleContents
) -> Iterator[BundledEntry]:
    """Add the parts of torch's and Triton's repositories that hold the jobs' tests and scripts."""
    for settings in {id(job.settings): job.settings for job in jobs}.values():
        if isinstance(settings, UnitTestSettings) and settings.shipped_suite and not settings.root:
            SHIPPED[settings.shipped_suite].tree(environment)
        elif isinstance(settings, UpstreamSettings) and not settings.harness_dir:
            checkouts.torch_tree(environment)
    is_users = any(component.path for component in stack.components.values())
    for name, tree in checkouts.trees_of(environment).items():
        yield (entry := BundledEntry("checkouts", name))
        contents.add_sources(tree, f"{entry.folder}/tree", is_users)


def _add_patches(component: LockedComponent, contents: BundleContents) -> dict[str, str]:
    """Add its patch files. Gives the pattern, by their hash, of those that came from a repository."""
    patterns = {}
    for entry in component.patches:
        folder = f"patches/{entry.sha256[:16]}"
        for patch in patches_in([entry]):
            if entry.repo:
                write_atomically(copy := contents.scratch / folder / patch.name, patch.content)
                contents.require(copy, f"{folder}/{patch.name}")
                patterns[entry.sha256] = f"{folder}/{entry.pattern}"
            else:
                contents.require(Path(patch.name))
                contents.folders.add(entry.pattern)
    return patterns


def _add_post_install(name: str, component: LockedComponent, contents: BundleContents) -> None:
    if component.post_install:
        contents.lacks.append(
            f"The post_install of {name} runs again on the host, which must have whatever that downloads."
        )
    post_install.require_unchanged(component)
    for pattern in (inputs.pattern for inputs in component.post_install_inputs):
        contents.folders.add(pattern)
        matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        for path in map(Path, matches):
            for file in working_trees.source_files(path) if path.is_dir() else [path]:
                if file.is_file():
                    contents.require(file)


def _add_tree(name: str, component: LockedComponent, contents: BundleContents) -> str:
    """Add the component's sources as they are before its patches, and give their place."""
    origin = [component.commit, component.sha256, dict(component.submodules)]
    member = f"trees/{digest_of(origin)}"
    if not (tree := contents.scratch / member).exists():
        tree.parent.mkdir(exist_ok=True)
        log = BuildLog.begin(f"bundle-{name}-{tree.name}")
        source_trees.materialise(name, replace(component, patches=()), tree, log)
        contents.add_sources(tree, member, is_users=bool(component.path))
    return member
