"""Choosing the version of every package that a stack takes from an index."""

import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

from packaging.version import Version

from inductor_rig.credentials import redact
from inductor_rig.devices.gpus import CPU
from inductor_rig.stacks.build_log import BuildLog, Say, UnavailableError
from inductor_rig.stacks.install.index_config import constraints, pip_settings
from inductor_rig.stacks.install.public_hosts import have_no_host
from inductor_rig.stacks.install.uv import Indexes, Installer, find_python
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.torch_builds import ANY, TORCH_FAMILY, pin
from inductor_rig.stacks.spec.requirements import name_of, specifier
from inductor_rig.stacks.spec.schema import IPEX, NIGHTLY, TORCH, TRITON
from inductor_rig.stacks.store import RESOLUTIONS, Entry, digest_of

_MOST_CANDIDATES = 20
# An index keeps the last wheels of a flavour or a Python that is no longer built, and they go on resolving.
_NIGHTLY_IS_LATE_DAYS, _NIGHTLY_IS_ABANDONED_DAYS = 3, 30
_WITHOUT_PUBLIC_INDEXES = (
    f"If this host never reaches PyTorch's index, set {torch_builds.INDEX_VARIABLE} to a mirror of it, "
    f"or to `{torch_builds.NO_INDEX}`, with which a cpu stack may take the CUDA build."
)


@dataclass(frozen=True)
class Wanted:
    """A component that comes from an index."""

    distribution: str
    version: str


@dataclass(frozen=True)
class ResolveRequest:
    python: str
    device: str
    flavour: str
    components: Mapping[str, Wanted]
    packages: Sequence[str]
    without: Sequence[str]
    """Packages that the stack supplies in another way."""
    indexes: Indexes
    public_indexes: Indexes
    floats: bool
    preferred: Mapping[str, str]
    """Versions to keep wherever they fit."""


@dataclass(frozen=True)
class Resolution:
    versions: Mapping[str, str] = field(default_factory=dict)
    hashes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By package, those of every file of that release."""


@dataclass(frozen=True)
class _Absent:
    """The answer of sources that could all be asked, and do not have what the request needs."""

    cause: str
    is_of_makers: bool = True
    """Whether the indexes of torch's and IPEX's makers could have it."""


class _NoSuchHostError(Exception):
    """The makers' indexes are needed, and this network says that their hosts do not exist."""


def resolve(request: ResolveRequest, say: Say) -> Resolution:
    """Ask uv for the versions. The answer is remembered, unless the request floats or fails."""
    if not request.components and not request.packages:
        return Resolution()
    # What is found without the makers' indexes is remembered apart, and not used once they can be asked.
    without_makers = replace(request, public_indexes=())
    was_without_makers = not _entry(request).facts() and _entry(without_makers).facts()
    if not (was_without_makers and have_no_host(request.public_indexes)):
        try:
            return _resolution(request, say)
        except _NoSuchHostError:
            pass
    say(f"This network has no {urlsplit(request.public_indexes[0]).hostname}, so only your own sources count")
    return _resolution(without_makers, say)


def _entry(request: ResolveRequest) -> Entry:
    # Any mirror of the makers' indexes gives the same answer.
    asked = {**asdict(request), "public_indexes": bool(request.public_indexes), "limits": constraints()}
    return Entry(RESOLUTIONS, digest_of([redact(json.dumps(asked)), platform.machine()]))


def _resolution(request: ResolveRequest, say: Say) -> Resolution:
    entry = _entry(request)

    def search() -> Resolution:
        say("Resolving package versions")
        log = BuildLog.begin(f"resolve-{entry.name}-{os.getpid()}")
        resolution = _search(request, Installer(find_python(request.python, log), log), say)
        log.path.unlink(missing_ok=True)
        return resolution

    if request.floats:
        resolution = search()
        for name, wanted in request.components.items():
            version = resolution.versions[name_of(wanted.distribution)]
            if wanted.version == NIGHTLY and (days := _days_old(version)) > _NIGHTLY_IS_LATE_DAYS:
                say(f"The newest nightly of {name}, {version}, is {days} days old")
        return resolution
    with entry.ready(lambda _folder: asdict(search()), say) as stored:
        return Resolution(
            stored["versions"], {name: tuple(hashes) for name, hashes in stored["hashes"].items()}
        )


def _days_old(version: str) -> int:
    """The age of a nightly's version, or 0 if it holds no date."""
    try:
        built = datetime.strptime(str(Version(version).dev), "%Y%m%d").replace(tzinfo=UTC)
    except ValueError:
        return 0
    return (datetime.now(UTC) - built).days


def _search(request: ResolveRequest, installer: Installer, say: Say) -> Resolution:
    """Ask ever more sources. One that cannot be asked ends the search, as it may have what is needed."""
    own, log = tuple(request.indexes), installer.log
    # A stack that names indexes and asks for the newest release means the newest that they have.
    tiers = [own] if request.floats else [(), own]
    absent = _Absent("")
    package = name_of(
        [*(wanted.distribution for wanted in request.components.values()), *request.packages][0]
    )
    for indexes in dict.fromkeys([*tiers, (*own, *request.public_indexes)]):
        is_public = len(indexes) > len(own)
        if is_public and not absent.is_of_makers:
            break
        if is_public and have_no_host(request.public_indexes):
            log.path.unlink(missing_ok=True)
            raise _NoSuchHostError
        log.write(f"From {' and '.join(['your own sources', *indexes])}:\n")
        try:
            installer.require_access(package, indexes, request.public_indexes if package == TORCH else ())
            answer = _resolve(request, installer, indexes)
        except UnavailableError as error:
            error.cause = f"{absent.cause} {error.cause}".lstrip()
            if is_public:
                error.remedy += f"\n{_WITHOUT_PUBLIC_INDEXES}"
            raise
        if isinstance(answer, Resolution):
            return answer
        absent = answer
    if absent.is_of_makers and TORCH in request.components and request.flavour == request.device == CPU:
        answer = _resolve(replace(request, device="cuda", flavour=""), installer, own)
        if isinstance(answer, Resolution):
            version = answer.versions[TORCH]
            say(f"{absent.cause} Taking torch's larger CUDA build {version}, which runs on CPU too")
            return answer
    remedy = (
        "Check the versions, and your pip and uv sources. A pin in the stack's `packages` replaces a suite's."
    )
    if constraint := pip_settings().get("constraint"):
        remedy += f" pip's constraints apply: {redact(constraint)}."
    raise log.error(absent.cause, remedy)


def _resolve(request: ResolveRequest, installer: Installer, indexes: Indexes) -> Resolution | _Absent:
    chosen = {}
    for name in request.components:
        version = _choose(name, request, installer, indexes)
        if isinstance(version, _Absent):
            return version
        chosen[name] = version
    around = _packages_around(chosen, request, installer, indexes)
    if isinstance(around, _Absent):
        return around
    if TRITON in chosen:
        around = _needed_by_triton(chosen[TRITON], around, request, installer, indexes) | around
    versions = around | {name_of(request.components[name].distribution): chosen[name] for name in chosen}
    return Resolution(versions, installer.hashes([pin(name, versions[name]) for name in versions], indexes))


def _packages_around(
    chosen: Mapping[str, str], request: ResolveRequest, installer: Installer, indexes: Indexes
) -> dict[str, str] | _Absent:
    """The versions of the request's packages and of all that they and the `chosen` components need."""
    # Triton stays out of the resolution, because torch pins another.
    together = [pin(request.components[name].distribution, chosen[name]) for name in chosen if name != TRITON]
    requirements = [*together, *request.packages]
    if not requirements:
        return {}
    is_nightly = TORCH in chosen and Version(chosen[TORCH]).is_prerelease
    options = [f"--prerelease-package={name}=allow" for name in TORCH_FAMILY] if is_nightly else []
    preferred = [f"{name}=={version}" for name, version in request.preferred.items()]
    found = installer.resolve(requirements, indexes, *options, without=request.without, preferred=preferred)
    if found is None:
        asked = ", ".join(requirements[:8]).replace("===", "==")
        return _Absent(f"packages: {asked} cannot be had together.", _others_fit(request, installer, indexes))
    if TORCH in found and (name := _match_torch(found, installer, indexes)):
        return _Absent(f"{name}: torch {found[TORCH]} needs {found[name]}, which was not found.")
    return found


def _needed_by_triton(
    version: str, around: Mapping[str, str], request: ResolveRequest, installer: Installer, indexes: Indexes
) -> dict[str, str]:
    """The versions of what Triton requires. If there are none to be had, its installation says so."""
    triton = name_of(request.components[TRITON].distribution)
    components = [name_of(wanted.distribution) for wanted in request.components.values()]
    without = {*request.without, *components} - {triton}
    preferred = [f"{name}=={kept}" for name, kept in {**request.preferred, **around}.items()]
    return installer.resolve([pin(triton, version)], indexes, without=without, preferred=preferred) or {}


def _others_fit(request: ResolveRequest, installer: Installer, indexes: Indexes) -> bool:
    """Whether the packages resolve once those that the makers of torch and Triton publish are left out."""
    others = [
        line
        for line in request.packages
        if not (
            re.search("torch|triton", name_of(line)) or torch_builds.COMES_WITH_TORCH.fullmatch(name_of(line))
        )
    ]
    without = [*request.without, *TORCH_FAMILY, *torch_builds.TRITON_DISTRIBUTIONS]
    return not others or installer.resolve(others, indexes, without=without) is not None


def _choose(name: str, request: ResolveRequest, installer: Installer, indexes: Indexes) -> str | _Absent:
    """The newest version of a component that the request allows, in the right flavour."""
    wanted = request.components[name]
    asked = wanted.distribution + specifier(wanted.version)
    flavour = {TORCH: request.flavour, IPEX: "xpu" if request.device == "xpu" else ANY}.get(name, ANY)
    if flavour not in ("", ANY) and re.fullmatch(r"[\w-]+==[\w.]+", asked):
        asked += f"+{flavour}"
    requirements = [asked]
    options = ["--no-deps", "--prerelease=allow"] if wanted.version == NIGHTLY else ["--no-deps"]
    for _ in range(_MOST_CANDIDATES):
        found = installer.resolve(requirements, indexes, *options) or {}
        if (version := found.get(name_of(wanted.distribution))) is None:
            break
        if wanted.version == NIGHTLY and name != TRITON and not Version(version).is_devrelease:
            installer.log.write(f"The newest {name} there, {version}, is not a nightly.\n")
            break
        if torch_builds.suits(version, flavour, request.device):
            if wanted.version == NIGHTLY and (days := _days_old(version)) > _NIGHTLY_IS_ABANDONED_DAYS:
                return _Absent(
                    f"{name}: the newest nightly for Python {request.python}, {version}, is {days} days old. "
                    f"Choose a flavour and a Python that are still built, or give that as {name}.version."
                )
            return version
        installer.log.write(f"{name} {version} is not a build for {flavour or request.device}.\n")
        requirements.append(f"{wanted.distribution}!={version}")
    for_device = "" if flavour == ANY else f" for {flavour or request.device}"
    version = wanted.version.removeprefix("===")
    return _Absent(f"{name}: no {wanted.distribution} {version}{for_device} was found.")


def _match_torch(versions: dict[str, str], installer: Installer, indexes: Indexes) -> str | None:
    """Give torchvision and torchaudio torch's flavour, and name one that cannot be had in it.

    Beside another flavour they install, and fail to import.
    """
    local = Version(versions[TORCH]).local
    for name in versions.keys() & TORCH_FAMILY:
        version = Version(versions[name])
        if version.local != local:
            versions[name] = version.public + (f"+{local}" if local else "")
            if not installer.resolve([pin(name, versions[name])], indexes, "--no-deps"):
                return name
    return None
