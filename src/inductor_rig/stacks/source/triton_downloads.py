"""What Triton's build fetches for itself, kept so that it is fetched once.

Triton has room for one LLVM, and deletes any other. So each build gets a `.triton` of its own, filled with
hard links from a cache that has an entry for each pin. Builds then need not wait for one another.
"""

import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.errors import RigError
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.source import git
from inductor_rig.stacks.source.git_program import redirected
from inductor_rig.stacks.source.recipes import Read
from inductor_rig.stacks.source.source_trees import commit_reader
from inductor_rig.stacks.store import DOWNLOADS, Entry, Facts, digest_of


@dataclass(frozen=True)
class _Download:
    folder: str
    """Under `.triton`."""
    override: str
    """The variable that names a copy of the user's own."""
    pin_files: tuple[str, ...]
    pin_in_setup: str = "$^"
    """Finds the pin in a setup.py from before those files."""


_DOWNLOADS = (
    _Download("llvm", "LLVM_SYSPATH", ("cmake/llvm-hash.txt", "cmake/llvm-info.json"), r"llvm-\d[\w.-]+"),
    _Download("intel_llvm", "TRITON_INTEL_LLVM_DIR", ("third_party/intel_xpu_backend/CMakeLists.txt",)),
    _Download("amd", "TRITON_AMD_CODEGEN_PATH", ("cmake/amd-llvm-info.json",)),
    _Download("json", "JSON_SYSPATH", ("cmake/json-version.txt",), r"json/releases/download/v[\d.]+"),
    _Download("pybind11", "PYBIND11_SYSPATH", ("cmake/pybind11-version.txt",), r"pybind11-\d[\d.]+"),
    _Download(
        "nvidia",
        "",
        ("cmake/nvidia-toolchain-version.txt", "cmake/nvidia-toolchain-version.json"),
        r"version=.1\d\.[\d.]+",
    ),
)
_GOOGLETEST = "unittest/googletest.cmake"
_PINNED_CLONES = (
    # Intel's fork clones SPIRV-LLVM-Translator, in two layouts, and that in turn clones SPIRV-Headers.
    *(
        (f"{top}cmake/FindSPIRVToLLVMTranslator.cmake", f"{top}lib/Target/SPIRV/spirv-llvm-translator.conf")
        for top in ("third_party/intel/", "")
    ),
    ("CMakeLists.txt", "spirv-headers-tag.conf"),
)
_NO_UNIT_TESTS = "-DTRITON_BUILD_UT=OFF"


@contextmanager
def downloads_for(read: Read, home: Path, variables: Mapping[str, str], say: Say) -> Iterator[dict[str, str]]:
    """The variables that send a build to its own `home`. What it downloads there is cached afterwards."""
    setup = read("setup.py") or read("python/setup.py") or ""
    (own := home / ".triton").mkdir(parents=True)
    entries = {
        download.folder: _entry(download, read, setup)
        for download in _DOWNLOADS
        if not variables.get(download.override)
    }
    users = variables.get("TRITON_HOME")
    for folder, entry in entries.items():
        with entry.held(), entry.changing():
            if entry.facts():
                _link_tree(entry.path / folder, own / folder)
            elif users and Path(users, ".triton", folder).is_dir():
                _link_tree(Path(users, ".triton", folder), own / folder)
    variables = {**variables, "TRITON_HOME": str(home)}
    if "TRITON_HOME" not in setup:
        variables |= _as_home(home, variables)
    if "TRITON_BUILD_UT" in setup:
        # No wheel holds the C++ tests. The stack's own arguments come later, and so can ask for them.
        arguments = variables.get("TRITON_APPEND_CMAKE_ARGS", "")
        variables["TRITON_APPEND_CMAKE_ARGS"] = f"{_NO_UNIT_TESTS} {arguments}".strip()
    built = False
    try:
        with ExitStack() as held:
            yield _through_mirrors(read, variables, held, say)
        built = True
    finally:
        for folder, entry in entries.items():
            # A cache that cannot be written must not cost the wheel, nor hide the build's own error.
            with suppress(OSError, RigError):
                _save(own / folder, entry, built)


def _entry(download: _Download, read: Read, setup: str) -> Entry:
    pin = [*map(read, download.pin_files), *re.findall(download.pin_in_setup, setup)]
    return Entry(DOWNLOADS, f"triton-{download.folder}-{digest_of([pin, platform.machine()])}")


def _save(folder: Path, entry: Entry, built: bool) -> None:
    """Cache a download if it is whole: Triton has written its version.txt, or else the build succeeded."""
    addresses = sorted(
        {path.read_text() for path in (*folder.glob("version.txt"), *folder.glob("*/version.txt"))}
    )
    if not folder.is_dir() or not (built or addresses):
        return
    contents = addresses or sorted(path.name for path in folder.iterdir())

    def fill(cache: Path) -> Facts:
        _link_tree(folder, cache / folder.name)
        return {"contents": contents}

    with entry.ready(fill, intact=lambda facts: facts.get("contents") == contents):
        pass


def _link_tree(source: Path, target: Path) -> None:
    same_disk = source.stat().st_dev == target.parent.stat().st_dev
    shutil.copytree(source, target, symlinks=True, copy_function=os.link if same_disk else shutil.copy2)


def _as_home(home: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that make `home` HOME, for a Triton from before June 2024, which knows no other.

    The real one's files are linked into it, as git and ccache must still find theirs.
    """
    real = Path(variables.get("HOME") or Path.home())
    for path in real.glob("*"):
        if path.name != ".triton":
            (home / path.name).symlink_to(path)
    return {"HOME": str(home), "XDG_CACHE_HOME": variables.get("XDG_CACHE_HOME") or str(real / ".cache")}


def _through_mirrors(read: Read, variables: dict[str, str], held: ExitStack, say: Say) -> dict[str, str]:
    """`variables` that send to our mirrors the clones which CMake makes in every build, even offline."""
    with_unit_tests = _NO_UNIT_TESTS not in variables.get("TRITON_APPEND_CMAKE_ARGS", "")
    for repo, ref in _cloned_by_cmake(read, with_unit_tests):
        try:
            commit = held.enter_context(git.mirrored(repo, ref, say))
        except RigError as error:
            # A patch may have done away with the need. If not, CMake fails before anything is compiled.
            say(f"Triton's build will have to clone this itself: {error.cause}")
            continue
        variables = redirected(variables, repo, git.mirror_path(repo))
        variables = _through_mirrors(commit_reader(repo, commit), variables, held, say)
    return variables


def _cloned_by_cmake(read: Read, with_unit_tests: bool) -> Iterator[tuple[str, str]]:
    for cmake_file, pin_file in _PINNED_CLONES:
        repo, pin = re.search(r"GIT_REPOSITORY\s+(\S+)", read(cmake_file) or ""), read(pin_file)
        if repo and pin:
            yield repo[1], pin.strip()
    if with_unit_tests:
        yield from re.findall(r"GIT_REPOSITORY\s+(\S+)\s+GIT_TAG\s+([\w.-]+)", read(_GOOGLETEST) or "")
