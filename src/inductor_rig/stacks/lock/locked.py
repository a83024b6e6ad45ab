"""A stack in which nothing floats any more, and the form in which runs store it."""

import json
import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from inductor_rig.credentials import redact
from inductor_rig.errors import InputError
from inductor_rig.results.moved_paths import with_texts
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.install.variables import inherited
from inductor_rig.stacks.lock.secret_variables import digestible, with_secrets, without_secrets
from inductor_rig.stacks.lock.torch_builds import pin
from inductor_rig.stacks.source.recipes import recipe_for
from inductor_rig.stacks.spec.schema import ONEAPI, TORCH, Component
from inductor_rig.stacks.store import digest_of

FORMAT = 1


@dataclass(frozen=True)
class Patches:
    """The files that one entry of `patches` names: on this host, or in `repo` at `commit`."""

    pattern: str
    sha256: str
    repo: str = ""
    commit: str = ""


@dataclass(frozen=True)
class InputFiles:
    """A file, a folder or a pattern on this host that a `post_install` reads."""

    pattern: str
    sha256: str


@dataclass(frozen=True)
class LockedComponent:
    distribution: str
    version: str = ""
    """Set only for a component from an index."""
    wheel: str = ""
    path: str = ""
    sha256: str = ""
    """The hash of the wheel, or of the files under the path."""
    repo: str = ""
    commit: str = ""
    submodules: Mapping[str, str] = field(default_factory=dict)
    patches: tuple[Patches, ...] = ()
    subdirectory: str = ""
    build_env: Mapping[str, str] = field(default_factory=dict)
    speed_env: Mapping[str, str] = field(default_factory=dict)
    """The entries of the stack's `build_env` that change only how long the build takes."""
    build_requires: tuple[str, ...] = ()
    compiler: str = ""
    needs_torch: bool = False
    install: bool = True
    post_install: tuple[str, ...] = ()
    post_install_inputs: tuple[InputFiles, ...] = ()
    bundled_tree: str = ""
    """A bundle's copy of its sources before any patch, which stands for its repository or its path."""

    @property
    def from_source(self) -> bool:
        return not (self.version or self.wheel)

    def content(self) -> "LockedComponent":
        """Itself without where it came from and how fast it is built, which do not change what it is."""
        patches = tuple(Patches("", files.sha256) for files in self.patches)
        path = self.path if self.post_install else ""
        inputs = tuple(InputFiles("", files.sha256) for files in self.post_install_inputs)
        placeless = replace(self, wheel="", path=path, repo="", bundled_tree="")
        return replace(placeless, patches=patches, speed_env={}, post_install_inputs=inputs)

    def without_post_install(self) -> "LockedComponent":
        return replace(self, post_install=(), post_install_inputs=())


@dataclass(frozen=True)
class Release:
    """A package's version, with the hashes of its files."""

    version: str
    hashes: tuple[str, ...]


@dataclass(frozen=True)
class OneApi:
    version: str
    toolkit: bool
    """False for the pip runtime."""
    root: str = ""


@dataclass(frozen=True)
class Request:
    """What a stack was asked to be, as far as its lock does not show it, such as a commit that is `pinned`.

    It holds no variables. The lock has those, and knows which of them are secret.
    """

    components: Mapping[str, Component] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """The requirements of the stack, of its files and of the suites."""


@dataclass(frozen=True)
class Relocation:
    """Where a stack's inputs are found since it came out of a bundle, or its project was moved."""

    originals: Mapping[str, str] = field(default_factory=dict)
    """For each text of the lock in which a path was changed, the text that the digest is of."""
    bundle: str = ""
    """The entry of the home into which its bundle was unpacked."""
    wheels: str = ""
    """That bundle's folder of wheels, which is asked before any index."""
    repacked: Mapping[str, str] = field(default_factory=dict)
    """By the hash of a locked file, that of the wheel there which was packed from its installed files."""


@dataclass(frozen=True)
class LockedStack:
    name: str
    python: str
    device: str
    components: Mapping[str, LockedComponent] = field(default_factory=dict)
    packages: Mapping[str, str] = field(default_factory=dict)
    """The version of everything that comes from an index."""
    hashes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By package, the hashes of that release's files. Locks of releases up to 0.2.0 have none."""
    required_by_builds: Mapping[str, Release] = field(default_factory=dict)
    """The further packages that its wheels from source require. They are added once those are built."""
    request: Request | None = None
    """What was asked for, which is no part of the digest. Locks of releases up to 0.2.0 have none."""
    oneapi: OneApi | None = None
    indexes: tuple[str, ...] = ()
    public_indexes: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    untrusted: bool = False
    """It runs a pull request's code, which inherits only the variables that are known to be harmless."""
    relocation: Relocation = Relocation()

    @cached_property
    def digest(self) -> str:
        return digest_of(digestible(self._identity()))

    @property
    def digest_before_builds(self) -> str:
        """The digest that locking its stack file gives, which builds nothing."""
        return replace(self, required_by_builds={}).digest

    def has_digest(self, digest: str) -> bool:
        """Whether a record with `digest` is of this stack.

        Releases up to 0.2.0 hashed its secrets too, and neither its wheels nor what `post_install` reads.
        """
        components = {
            name: replace(locked, post_install_inputs=()) for name, locked in self.components.items()
        }
        forms = (self, replace(self, components=components, hashes={}))
        return any(digest in (form.digest, digest_of(form._identity())) for form in forms)

    def _identity(self) -> dict[str, Any]:
        components = {name: component.content() for name, component in self.components.items()}
        bare = replace(self, name="", public_indexes=(), untrusted=False, request=None)
        contents = replace(bare, components=components, relocation=Relocation())._contents()
        return dict(with_texts(contents, lambda text: self.relocation.originals.get(text, text)))

    def inherited_variables(self) -> dict[str, str]:
        """What its builds and jobs get of this process's environment."""
        # The user has allowed a variable that the stack itself refers to, unless it is a secret.
        referred_to = set(re.findall(r"\$\{(\w+)\}", json.dumps(self._contents()))) & inherited().keys()
        return inherited([*self.pass_env, *referred_to], self.untrusted)

    @property
    def has_post_install(self) -> bool:
        return any(component.post_install for component in self.components.values())

    @cached_property
    def releases(self) -> dict[str, Release]:
        """Every package that it takes from an index."""
        locked = {
            name: Release(version, self.hashes.get(name, ())) for name, version in self.packages.items()
        }
        return {**self.required_by_builds, **locked}

    def requirement(self, package: str) -> str:
        """The line of a requirements file that only the locked files of `package` satisfy."""
        release = self.releases[package]
        hashes = [*release.hashes, *filter(None, map(self.relocation.repacked.get, release.hashes))]
        return " ".join([pin(package, release.version), *(f"--hash={digest}" for digest in hashes)])

    def wheel_key(self, name: str) -> str:
        """Names a source component's wheel by everything that affects it, and by nothing else."""
        component = self.components[name]
        inputs = {name: component.without_post_install().content()}
        hashes = {}
        if component.needs_torch and (torch := self.components.get(TORCH)):
            # The patches of a wheel change only Python, on which nothing that is compiled depends.
            patches = torch.patches if torch.from_source else ()
            inputs[TORCH] = replace(torch, patches=patches).without_post_install().content()
            if torch.distribution in self.hashes:
                hashes[torch.distribution] = self.hashes[torch.distribution]
        oneapi = self.oneapi if recipe_for(name).uses_oneapi else None
        minor = ".".join(self.python.split(".")[:2])
        relevant = LockedStack(
            "", minor, "", inputs, hashes=hashes, oneapi=oneapi and replace(oneapi, root="")
        )
        return f"{name}-{digest_of([digestible(relevant._contents()), platform.machine()])}"

    def record(self) -> StackRecord:
        """What a run can remember of it before it is built."""
        versions = {ONEAPI: self.oneapi.version} if self.oneapi else {}
        commits = {name: component.commit for name, component in self.components.items() if component.commit}
        return StackRecord(self.name, self.digest, self.device, self.document(), versions, commits)

    def document(self) -> dict[str, Any]:
        """Plain JSON without secrets."""
        return without_secrets(self._contents())

    def _contents(self) -> dict[str, Any]:
        """Itself as JSON. Defaults are left out, so a new field changes no old digest."""
        plain = _adapter().dump_python(self, mode="json", exclude_defaults=True)
        return {"format": FORMAT, **_redacted(plain)}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "LockedStack":
        try:
            if document.get("format") == FORMAT:
                return _adapter().validate_python(with_secrets(document))
        except ValidationError:
            pass
        raise InputError(
            "The run's record of its stack is damaged, or from a newer release.",
            "Upgrade the tool, or start a new run.",
        )


def _redacted(value: Any) -> Any:
    """Plain JSON without the credentials of addresses. A variable stays whole, to be masked as a whole."""
    if isinstance(value, dict):
        return {key: item if key in ("env", "build_env") else _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


@cache
def _adapter() -> TypeAdapter[LockedStack]:
    return TypeAdapter(LockedStack)
