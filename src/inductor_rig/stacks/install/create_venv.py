"""Filling a folder with a locked stack: a virtual environment, and the trees that are only checked out."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_version

from inductor_rig.stacks.build_log import BuildLog, Say
from inductor_rig.stacks.environment import IPEX_MODULE, Environment
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.bytecode import compile_bytecode, site_packages
from inductor_rig.stacks.install.file_list import CHECKOUTS, FileList
from inductor_rig.stacks.install.required_by_builds import distributions_of, supplied_by_components
from inductor_rig.stacks.install.uv import Installer, create_venv
from inductor_rig.stacks.install.variables import extended, inside
from inductor_rig.stacks.install.wheel_patches import patch_wheel
from inductor_rig.stacks.install.wheel_records import departures_from_records
from inductor_rig.stacks.install.wheel_requirements import requirements_in
from inductor_rig.stacks.lock import post_install
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.torch_builds import TRITON_DISTRIBUTIONS, pin
from inductor_rig.stacks.source import source_trees
from inductor_rig.stacks.source.recipes import RECIPES
from inductor_rig.stacks.source.wheels import wheels_of
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import IPEX, TRITON
from inductor_rig.stacks.store import Facts
from inductor_rig.stacks.verification import inventory, verify_build


def environment_in(folder: Path, stack: LockedStack, facts: Facts) -> Environment:
    """The environment in `folder`. `facts` are those that `assemble` returned, or empty until it has."""
    venv, variables = folder / "venv", stack.inherited_variables()
    if stack.oneapi or stack.device == "xpu":
        variables = oneapi.activate(stack.oneapi, venv, variables)
    locked = stack.record()
    record = replace(
        locked,
        versions={**locked.versions, **facts.get("versions", {})},
        commits={**facts.get("commits", {}), **locked.commits},
        packages=facts.get("distributions", {}),
        left_out_of_patches=facts.get("left_out_of_patches", {}),
    )
    return Environment(
        record,
        venv / "bin" / "python",
        inside(venv, extended(variables, stack.env)),
        checkouts=_trees(folder, stack),
        imports=(IPEX_MODULE,) if IPEX in stack.components and stack.components[IPEX].install else (),
        distributions=facts.get("distributions", {}),
    )


def assemble(stack: LockedStack, folder: Path, say: Say) -> Facts:
    for component in stack.components.values():
        post_install.require_unchanged(component)
    with wheels_of(stack, say) as wheels:
        log = BuildLog.begin(f"env-{stack.digest}")
        say(f"Building the stack {stack.name} (log: {log.path})")
        python = create_venv(folder / "venv", stack.python, log)
        fallbacks = (stack.indexes, stack.public_indexes)
        installer = Installer(python, log, fallbacks, stack.untrusted, stack.relocation.wheels)
        assembly = _Assembly(stack, folder, wheels, installer)
        assembly.install()
    compile_bytecode(assembly.files, log)
    distributions = inventory(python, assembly.environment.variables).distributions
    record = verify_build(environment_in(folder, stack, {"distributions": distributions}), stack, log)
    # A package may write into its own folder when it is first imported.
    assembly.files.take_all()
    assembly.files.save()
    return {
        "name": stack.name,
        "device": stack.device,
        "digest_before_builds": stack.digest_before_builds,
        "versions": record.versions,
        "commits": record.commits,
        "distributions": distributions,
        "left_out_of_patches": assembly.left_out_of_patches,
        "has_file_list": True,
    }


def _trees(folder: Path, stack: LockedStack) -> dict[str, Path]:
    """The working trees that it keeps. Those of torch, Triton and IPEX are large, and kept only if needed."""
    return {
        name: source_trees.bundled_tree(locked) or Path(locked.path)
        if locked.path and not locked.patches
        else folder / CHECKOUTS / name
        for name, locked in stack.components.items()
        if locked.from_source and (name not in RECIPES or locked.post_install or not locked.install)
    }


def _lacks_setuptools(site: Path) -> bool:
    """Whether setuptools is imported and not installed.

    Triton 2.1 to 3.1 do not declare it. Nor does torch 2.10 before Python 3.12, whose Inductor imports it.
    """
    files = [*site.glob("torch/utils/cpp_extension.py"), *site.glob("triton/**/*.py")]
    sources = map(Path.read_bytes, files)
    return not (site / "setuptools").exists() and any(
        re.search(rb"(?m)^(import|from) setuptools\b", source) for source in sources
    )


class _Assembly:
    def __init__(
        self, stack: LockedStack, folder: Path, wheels: Mapping[str, Path], installer: Installer
    ) -> None:
        self.stack = stack
        self.folder = folder
        self.wheels = wheels
        self.installer = installer
        self.environment = environment_in(folder, stack, {})
        self.files = FileList(folder)
        self._edited_in_cache: set[str] = set()
        self.distributions = distributions_of(stack, wheels)
        self.left_out_of_patches: dict[str, list[str]] = {}

    def install(self) -> None:
        triton = self.distributions.get(TRITON)
        pins = [pin(name, release.version) for name, release in self.stack.releases.items() if name != triton]
        locked = [self.stack.requirement(name) for name in self.stack.releases if name != triton]
        self.installer.install("packages: the locked versions", locked, "--no-deps")
        for name, wheel in self.wheels.items():
            if name != TRITON:
                self.installer.install_wheels(f"{name}: {wheel.name}", [wheel])
        self._install_triton()
        self._install_what_they_require(pins)
        self._replace_edited_files()
        self._require_locked_versions()
        for name in self.stack.components:
            self._patch_wheel(name)
        for name, tree in self.environment.checkouts.items():
            if not tree.exists():
                source_trees.materialise(name, self.stack.components[name], tree, self.installer.log)
        if self.stack.has_post_install:
            self._post_install()

    def _install_triton(self) -> None:
        """Install the stack's Triton, having removed any other. They share files, so the order matters."""
        if TRITON not in self.distributions:
            return
        seen = inventory(self.installer.python, self.environment.variables)
        self.installer.uninstall(
            {*seen.triton_providers, *(seen.distributions.keys() & TRITON_DISTRIBUTIONS)}
        )
        if wheel := self.wheels.get(TRITON):
            self.installer.install_wheels(f"triton: {wheel.name}", [wheel])
        else:
            triton = self.distributions[TRITON]
            is_sound = triton not in self._edited_in_cache
            self.installer.install(TRITON, [self.stack.requirement(triton)], "--no-deps", cached=is_sound)

    def _install_what_they_require(self, pins: list[str]) -> None:
        """Check that our wheels and Triton have what they require. A lock of up to 0.2.0 lacks some of it."""
        without = supplied_by_components(self.stack, self.wheels)
        late = {
            self.distributions[name]: name
            for name in self.distributions
            if name in self.wheels or name == TRITON
        }
        for metadata in site_packages(self.folder / "venv").glob("*.dist-info/METADATA"):
            if name := late.get(name_of(metadata.parent.name.split("-")[0])):
                needed = [
                    line for line in requirements_in(metadata.read_bytes()) if name_of(line) not in without
                ]
                self.installer.install(f"{name}: what it requires", needed, pins=pins, without=without)
        if _lacks_setuptools(site_packages(self.folder / "venv")):
            self.installer.install("packages: setuptools, which is imported,", ["setuptools"], pins=pins)

    def _replace_edited_files(self) -> None:
        """Install afresh, from their wheels, the packages whose files in uv's cache are not the wheel's."""
        self.files.take_all()
        departures = departures_from_records(self.files)
        for path in departures.unlisted:
            (self.folder / path).unlink()
        # Our own wheels were unpacked just now. Their RECORD may be wrong, and their files are not.
        own = {self.distributions[name] for name in self.wheels}
        edited = {name: version for name, version in departures.distributions.items() if name not in own}
        self._edited_in_cache = set(edited)
        requirements = [
            self.stack.requirement(name) if name in self.stack.releases else pin(name, version)
            for name, version in edited.items()
        ]
        if edited:
            self.installer.log.write(f"uv's cache has changed files of {', '.join(edited)}.\n")
        what = "packages: those whose files have changed in uv's cache"
        self.installer.install(what, requirements, "--no-deps", "--reinstall", cached=False)

    def _require_locked_versions(self) -> None:
        """uv lets the user's overrides and exclusions win over any pin and its hashes, without a word."""
        installed = inventory(self.installer.python, self.environment.variables).distributions
        for name in sorted(self.stack.releases.keys() - supplied_by_components(self.stack, self.wheels)):
            locked, found = self.stack.releases[name].version, installed.get(name, "").partition(" ")[0]
            if not found or canonicalize_version(found) != canonicalize_version(locked):
                raise self.installer.log.unavailable(
                    f"{name}: {found or 'nothing'} was installed, where the lock says {locked}.",
                    "Remove it from uv's overrides and exclusions, such as UV_OVERRIDE and UV_EXCLUDE.",
                )

    def _patch_wheel(self, name: str) -> None:
        component, site = self.stack.components[name], site_packages(self.folder / "venv")
        if component.from_source or not component.patches:
            return
        if left_out := patch_wheel(name, component, site, self.installer.log):
            self.left_out_of_patches[name] = left_out

    def _post_install(self) -> None:
        python, log = self.installer.python, self.installer.log
        # The command may itself install with uv, which would link to its cache.
        variables = {**self.environment.variables, "UV_LINK_MODE": "copy"}
        before = inventory(python, variables).distributions
        # Triton comes last, and afresh, as any `pip install` may have put torch's own choice back.
        for name, component in sorted(self.stack.components.items(), key=lambda item: item[0] == TRITON):
            if name == TRITON:
                self._install_triton()
                self._patch_wheel(TRITON)
            if component.post_install:
                cwd = self.environment.checkouts.get(name, self.folder)
                log.run(f"{name}: its post_install failed.", component.post_install, variables, cwd)
        after = inventory(python, variables).distributions
        for name, distribution in self.distributions.items():
            if after.get(distribution) != before.get(distribution):
                raise log.error(
                    f"{name}: a post_install replaced it.", "Make that command install with --no-deps."
                )
