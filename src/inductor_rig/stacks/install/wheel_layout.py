"""What becomes of a repository's files in its wheel: some are installed, some compiled, and most left out."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from inductor_rig.stacks.source.recipes import recipe_for
from inductor_rig.stacks.spec.requirements import name_of

_COMPILED = re.compile(
    r".*(\.(c|cc|cpp|cxx|h|hh|hpp|inc|cu|cuh|hip|m|mm|metal|s|td|ll|rs|f|f90|pyx|pxd|pxi|sycl|cmake)"
    r"|CMakeLists\.txt)(\.in)?",
    re.IGNORECASE,
)
_NOT_THE_PRODUCT = re.compile(
    r"(.*/)?(tests?|unittest|benchmarks?|docs?|examples?|tutorials?)/.*|\..*|.*\.(md|rst)"
)
_CODE = (".py", ".jinja", ".c", ".cpp", ".h")
_PACKAGE_FOLDERS = ("", "src/", "python/")
"""Where a repository keeps its import packages."""


def is_compiled(component: str, path: str) -> bool:
    """Whether the repository's file goes into the component's compiled code."""
    recipe = recipe_for(component)
    if _NOT_THE_PRODUCT.fullmatch(path) or re.fullmatch(recipe.run_time_sources, path):
        return False
    return bool(_COMPILED.fullmatch(path) or re.match(recipe.compiled_paths or "$", path))


def record_file(site: Path, distribution: str) -> Path:
    """The list of the files that an installed distribution has brought."""
    records = site.glob("*.dist-info/RECORD")
    return next(file for file in records if name_of(file.parent.name.partition("-")[0]) == distribution)


@dataclass(frozen=True)
class WheelLayout:
    """Where the files of a component's repository are, in an environment that has its wheel."""

    component: str
    site: Path
    top_level: frozenset[str]
    """Its packages and modules in site-packages."""

    @classmethod
    def of(cls, component: str, distribution: str, site: Path) -> "WheelLayout":
        rows = csv.reader(record_file(site, distribution).read_text().splitlines())
        return cls(component, site, frozenset(row[0].partition("/")[0] for row in rows if row) - {".."})

    def installed(self, path: str, is_new: bool) -> Path | None:
        """Where the repository's file is installed, or a new one would be. None if no wheel has it."""
        inside = self._in_site_packages(path)
        if inside is None:
            return None
        # Code that this wheel lacks is not passed over: the patch is then for another version.
        is_code = path.endswith(_CODE) and not _NOT_THE_PRODUCT.fullmatch(path)
        return self.site / inside if is_new or is_code or (self.site / inside).is_file() else None

    def _in_site_packages(self, path: str) -> str | None:
        if ".." in PurePosixPath(path).parts:
            return None
        for pattern, place in recipe_for(self.component).moved_paths:
            path = re.sub(f"^{pattern}", place, path)
        candidates = (path.removeprefix(folder) for folder in _PACKAGE_FOLDERS)
        return next((inside for inside in candidates if inside.partition("/")[0] in self.top_level), None)
