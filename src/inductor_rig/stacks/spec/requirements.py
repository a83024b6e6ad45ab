"""Requirement lines, their files, and the versions that a component can ask for."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from inductor_rig.errors import InputError, unknown
from inductor_rig.files import MIB, read_text
from inductor_rig.locations import local_then_shipped
from inductor_rig.stacks.credentials import redact
from inductor_rig.stacks.spec.schema import LATEST, NIGHTLY


def parse_requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url:
        raise InputError(
            f"{redact(text)[:80]!r} is not a package's name and version.",
            "Write it as numpy==2.4.6. An index goes in `indexes`; a repository or a wheel is a component.",
        )
    return requirement


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def specifier(version: str) -> str:
    """What to put after a package's name to ask for a component's `version`."""
    if version in (LATEST, NIGHTLY):
        return ">=0.dev0" if version == NIGHTLY else ""
    try:
        return str(SpecifierSet(version if version[0] in "<>=!~" else f"=={version}"))
    except InvalidSpecifier:
        raise InputError(
            f"{version[:80]!r} is not a version.",
            'Give a release such as "2.13.0", a range, "latest" or "nightly". A git ref goes in `commit`.',
        ) from None


def read_requirements(reference: str) -> list[str]:
    """The lines of a file, or of `requirements/<reference>.txt`, local then shipped."""
    if "/" in reference:
        return list(_lines(Path(reference), ()))
    if found := local_then_shipped(f"requirements/{reference}.txt"):
        return list(_lines(found[0], ()))
    known = [path.stem for folder in local_then_shipped("requirements") for path in folder.glob("*.txt")]
    raise unknown("requirements file", reference, known)


def _lines(path: Path, including: tuple[Path, ...]) -> Iterator[str]:
    if path.resolve() in including:
        raise InputError(f"{path} includes itself.", "Remove that -r line.")
    for raw in read_text(path, MIB).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)(#.*|--hash[= ]\S+)", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[= ]*(.+)", line):
            yield from _lines(path.parent / included[1], (*including, path.resolve()))
        elif line:
            try:
                yield str(parse_requirement(line))
            except InputError as error:
                raise InputError(f"{path}: {error.cause}", error.remedy) from None
