"""Fixing where a component comes from: a file's hash, a working tree's, or a commit."""

from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from inductor_rig.errors import InputError, unknown
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.locked import LockedComponent
from inductor_rig.stacks.source import git, recipes, source_trees, working_trees
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import IPEX, TRITON, Component
from inductor_rig.stacks.store import file_digest

IPEX_XPU_BRANCH = "xpu-main"


def lock_origin(name: str, given: Component, device: str, say: Say) -> LockedComponent:
    """The component with only its origin. One from an index has no version until packages are resolved."""
    distribution = name_of(torch_builds.distribution(name, given, device))
    if given.wheel:
        return _of_wheel(Path(given.wheel))
    if given.path:
        root = Path(given.path)
        sha256, commit = working_trees.local_digest(root), working_trees.local_commit(root)
        return LockedComponent(distribution, path=given.path, sha256=sha256, commit=commit)
    if given.from_git:
        # The build chooses Triton's name, which must not make the wheel's key depend on the device.
        return _of_commit(
            name, given, LockedComponent(TRITON if name == TRITON else distribution), device, say
        )
    return LockedComponent(distribution)


def origin_of(locked: LockedComponent) -> LockedComponent:
    """A locked component without how it is built and installed."""
    keys = ("version", "wheel", "path", "sha256", "repo", "commit", "submodules")
    return LockedComponent(locked.distribution, **{key: getattr(locked, key) for key in keys})


def _of_wheel(path: Path) -> LockedComponent:
    sha256 = file_digest(path)
    try:
        distribution = parse_wheel_filename(path.name)[0]
    except InvalidWheelFilename:
        raise InputError(
            f"{path} is not named as a wheel is.", "Give it back the name that its build gave it."
        ) from None
    return LockedComponent(distribution, wheel=str(path), sha256=sha256)


def _of_commit(name: str, given: Component, base: LockedComponent, device: str, say: Say) -> LockedComponent:
    repo = given.repo or recipes.recipe_for(name).default_repo(device)
    ref = given.commit or given.branch
    commit = git.resolve_ref(repo, ref or "HEAD", say)
    is_default_ipex = (name, device) == (IPEX, "xpu") and not ref
    if is_default_ipex and recipes.is_cpu_only_ipex(source_trees.commit_reader(repo, commit)):
        commit = git.resolve_ref(repo, IPEX_XPU_BRANCH, say)
    recorded = git.submodules_of(repo, commit) if given.submodules else {}
    for path in given.submodules.keys() - recorded.keys():
        raise unknown(f"submodule of {name}", path, recorded)
    submodules = {
        path: git.resolve_ref(recorded[path][0], wanted, say) for path, wanted in given.submodules.items()
    }
    return replace(base, repo=repo, commit=commit, submodules=submodules)
