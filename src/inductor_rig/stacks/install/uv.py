"""The calls to uv."""

import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError, StackError
from inductor_rig.programs import ask
from inductor_rig.stacks.build_log import BuildLog, Command
from inductor_rig.stacks.install.index_config import sources_in, uv_settings
from inductor_rig.stacks.install.public_hosts import have_no_host
from inductor_rig.stacks.install.variables import inherited
from inductor_rig.stacks.source.addresses import is_local
from inductor_rig.stacks.spec.requirements import name_of

Indexes = Sequence[str]

_NO_SOLUTION = "No solution found"
_OTHER_BYTES = re.compile(r"Hash mismatch for `([^`]+)`")
_BROKEN_WHEEL = re.compile(r"Bad CRC|The wheel is invalid|Wheel (version|package name) does not match")
_GONE_WHEEL = re.compile(r"\((?:404|410) [^)]*\)\s+for\s+url\s+\(\S*/(\S+\.whl)")
_NOT_ASKED = re.compile(r"Failed to fetch|401 Unauthorized|403 Forbidden|network was disabled")
"""uv reports an index that refuses it, or an offline mode, as a hint below "No solution found"."""
_NAMING_INDEXES = ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY", "UV_FIND_LINKS")
_CHECK_SOURCES = "Check the network, and your pip and uv sources with their credentials. Then try again."


def uv(*arguments: str | Path) -> list[str | Path]:
    # Imported here, so that --python works on a host without uv.
    from uv import find_uv_bin

    return [find_uv_bin(), "--no-progress", "--color=never", *arguments]


def find_python(version: str, log: BuildLog) -> Path:
    """An interpreter of that version: the tool's own, one that uv or pyenv knows, or else a download."""
    if f"{sys.version.split()[0]}.".startswith(f"{version}."):
        return Path(sys.executable).resolve()
    if found := _found_by_uv(version) or _found_by_pyenv(version):
        return found
    log.attempt(uv("python", "install", "--no-bin", version), os.environ)
    if found := _found_by_uv(version):
        return found
    raise log.unavailable(
        f"python: {version} is not installed, and could not be downloaded.", "Put one on PATH."
    )


def _found_by_uv(version: str) -> Path | None:
    command = uv("python", "find", "--system", "--no-project", "--no-python-downloads", version)
    reply = ask(command)
    return Path(reply.text.strip()) if reply.ok else None


def _found_by_pyenv(version: str) -> Path | None:
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    return max(
        [*versions.glob(f"{version}/bin/python"), *versions.glob(f"{version}.*/bin/python")], default=None
    )


def create_venv(folder: Path, version: str, log: BuildLog) -> Path:
    command = uv("venv", "--no-project", "--relocatable", "--python", find_python(version, log), folder)
    variables = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
    if log.attempt(command, variables):
        raise log.unavailable(f"python: no environment could be made with {version}.")
    return folder / "bin" / "python"


@dataclass(frozen=True)
class Installer:
    """Resolves and installs for one interpreter, from the user's sources before any other."""

    python: Path
    log: BuildLog
    fallbacks: Sequence[Indexes] = ()
    """Groups of indexes, each added only when the sources before it do not have what is asked.

    The last is that of the makers' own indexes.
    """
    untrusted: bool = False
    """Whether a pull request chooses what is installed, and so whose setup.py uv runs."""
    bundled: str = ""
    """A bundle's folder of wheels. They are installed with no network and none of the user's settings."""

    def tiers(self) -> list[Indexes]:
        tiers: list[Indexes] = [()]
        for group in filter(None, self.fallbacks):
            tiers.append((*tiers[-1], *group))
        return tiers

    def resolve(
        self,
        requirements: Sequence[str],
        indexes: Indexes,
        *options: str,
        without: Collection[str] = (),
        preferred: Collection[str] = (),
        pins: Collection[str] = (),
    ) -> dict[str, str] | None:
        """The version of every package needed, keeping to `pins`, and to the `preferred` ones that fit.

        None if every source has answered and they cannot be had. The reason is then at the end of the log.
        """
        with _files(pins=pins) as folder:
            if pins:
                # The option takes the place of the variable that names the user's own constraints.
                files = [str(folder / "pins"), *uv_settings()[1].get("UV_CONSTRAINT", "").split()]
                options += tuple(f"--constraints={file}" for file in files)
            listing = self._compile(requirements, indexes, options, without, preferred)
        if listing is None:
            return None
        return {name_of(name): version for name, version in re.findall(r"(?m)^(\S+?)===?([^\s;]+)", listing)}

    def require_access(self, package: str, indexes: Indexes, must_list_it: Indexes) -> None:
        """Ask each extra index alone for `package`, as uv passes over one of several that refuses it.

        Some servers say 403 for a package that they lack, so that is a refusal only from `must_list_it`.
        """
        options, variables = uv_settings(indexes)
        if "--no-index" in options:
            return
        remote = [url for url in variables.get("UV_EXTRA_INDEX_URL", "").split() if not is_local(url)]
        others = {name: value for name, value in variables.items() if name not in _NAMING_INDEXES}
        with _files(wanted=[f"{package}===0"]) as folder:
            command = uv(
                "pip", "compile", folder / "wanted", "--no-deps", "--no-config", "--python", self.python
            )
            for url in remote:
                code, output = self.log.transcript(command, others | {"UV_DEFAULT_INDEX": url})
                refuses = "401 Unauthorized" in output or ("403 Forbidden" in output and url in must_list_it)
                if refuses or (code and _NO_SOLUTION not in output):
                    raise self.log.unavailable(f"The index {url} could not be asked.", _CHECK_SOURCES)

    def hashes(self, pins: Sequence[str], indexes: Indexes) -> dict[str, tuple[str, ...]]:
        """By package, the hashes of that release's files: for this host, and for others where published."""
        listing = self._compile(pins, indexes, ("--no-deps", "--generate-hashes")) or ""
        lines = listing.replace("\\\n", " ").splitlines()
        published = {name_of(line): set(re.findall(r"--hash=(sha256:\w+)", line)) for line in lines}
        # Only for this format does uv hash the files of a source that publishes no hashes, such as a folder.
        pylock = tomllib.loads(self._compile(pins, indexes, ("--no-deps",), output="pylock.toml") or "")
        for_this_host = {package["name"]: _hashes_in(package) for package in pylock.get("packages", ())}
        found = {}
        for name in map(name_of, pins):
            if not (own := for_this_host.get(name)):
                raise self.log.unavailable(f"packages: no hash was found for {name}.", _CHECK_SOURCES)
            everywhere = published.get(name, set())
            found[name] = tuple(sorted(everywhere if own <= everywhere else own))
        return found

    def install(
        self,
        what: str,
        requirements: Sequence[str],
        *options: str | Path,
        pins: Sequence[str] = (),
        without: Collection[str] = (),
        cached: bool = True,
    ) -> None:
        """Install `requirements`, keeping to `pins` and leaving out the packages in `without`.

        A requirement that lists hashes gets only a file with one of them. Unless `cached`, nothing comes from
        uv's cache.
        """
        if not requirements or self._install_bundled(what, requirements, options, pins, without):
            return
        failures: list[str] = []
        with _files(wanted=requirements, pins=pins, excluded=without) as folder, self._cache(cached) as cache:
            command: list[str | Path] = ["install", "-r", folder / "wanted", "--verify-hashes", *cache]
            if pins:
                command += ("--constraints", folder / "pins")
            if without:
                command += ("--excludes", folder / "excluded")
            for indexes in self.tiers():
                is_public = failures and self.fallbacks[-1] and indexes == self.tiers()[-1]
                if is_public and have_no_host(self.fallbacks[-1]):
                    break
                code, output = self._pip([*command, *options], indexes)
                if not code:
                    return
                failures.append(output)
                # A later index may have the locked file, as PyTorch's has a Triton that is not PyPI's.
                if _NO_SOLUTION not in output and not _OTHER_BYTES.search(output):
                    break
        self._refuse_gone_wheel("\n".join(failures))
        raise self._not_installed(what, "\n".join(failures))

    def _install_bundled(
        self,
        what: str,
        requirements: Sequence[str],
        options: Command,
        pins: Sequence[str],
        without: Collection[str],
    ) -> bool:
        """Install `requirements` from the bundle's wheels alone. False if those are not enough."""
        if not (self.bundled and Path(self.bundled).is_dir()):
            return False
        variables = {name: value for name, value in uv_settings()[1].items() if not name.startswith("UV_")}
        with _files(wanted=requirements, pins=pins, excluded=without) as folder, self._cache(False) as cache:
            lists = ("-r", folder / "wanted", "-c", folder / "pins", "--excludes", folder / "excluded")
            sources = ("--offline", "--no-config", "--no-index", "--find-links", self.bundled)
            command = uv("pip", "install", "--python", self.python, "--verify-hashes", *lists, *sources)
            code, output = self.log.transcript([*command, *cache, *options], variables)
        if found := _OTHER_BYTES.search(output):
            raise InputError(
                f"{what}: the bundle's {found[1].replace('===', '==')} is not the file that was locked.",
                "Copy the bundle again, or write it again.",
            )
        return not code

    def install_wheels(self, what: str, wheels: Sequence[Path]) -> None:
        """Install the files themselves, without what they require."""
        options = ("--no-deps", "--no-index", "--no-config", "--reinstall")
        variables = {name: value for name, value in uv_settings()[1].items() if name != "UV_CONSTRAINT"}
        with self._cache(shared=False) as cache:
            command = uv("pip", "install", "--python", self.python, *options, *cache, *wheels)
            self.log.run(f"{what} could not be installed.", command, variables)

    def uninstall(self, names: Collection[str]) -> None:
        if names:
            command = uv("pip", "uninstall", "--python", self.python, *names)
            self.log.run(f"{', '.join(names)} could not be removed.", command, uv_settings()[1])

    def _compile(
        self,
        requirements: Sequence[str],
        indexes: Indexes,
        options: Sequence[str],
        without: Collection[str] = (),
        preferred: Collection[str] = (),
        output: str = "pins",
    ) -> str | None:
        """The file that uv resolves them to, in the format that its name tells. None without a solution."""
        # uv keeps the versions that its output file already has, where they fit.
        with _files(wanted=requirements, excluded=without, pins=preferred) as folder:
            command: Command = ["compile", folder / "wanted", "--excludes", folder / "excluded", *options]
            command = [*command, "--quiet", "--no-header", "--no-annotate", "--output-file", folder / output]
            code, complaint = self._pip(command, indexes)
            if not code:
                return (folder / output).read_text()
        if _is_answer(complaint):
            return None
        self._refuse_gone_wheel(complaint)
        raise self.log.unavailable("A source of packages could not be asked.", _CHECK_SOURCES)

    def _refuse_gone_wheel(self, output: str) -> None:
        """Raise if an index has answered that it lacks a wheel which it lists. That is no outage."""
        if found := _GONE_WHEEL.search(output):
            raise self.log.error(
                f"An index lists {found[1]}, but does not have it.", "Choose another version."
            )

    def _not_installed(self, what: str, output: str) -> StackError:
        if found := _OTHER_BYTES.search(output):
            return self.log.unavailable(
                f"{found[1].replace('===', '==')} is not the file that was locked: it has another hash.",
                "Put the locked file among your sources. After `invoke clean`, a new run takes the new one.",
                excerpt=output[found.start() :].splitlines()[:10],
            )
        failure = f"{what} could not be installed."
        if _BROKEN_WHEEL.search(output):
            return self.log.error(failure, "The wheel that uv names is broken. Choose another version.")
        if not _is_answer(output):
            return self.log.unavailable(failure, _CHECK_SOURCES)
        remedy = "Check your pip and uv sources. After `invoke clean`, versions are chosen afresh."
        return self.log.error(failure, remedy)

    @contextmanager
    def _cache(self, shared: bool) -> Iterator[Command]:
        """The options for uv's own cache or an empty one. Either way, no installed file has a second name."""
        if shared:
            yield ["--link-mode=copy"]
        else:
            with tempfile.TemporaryDirectory(dir=self.log.path.parent, prefix="unpacked-") as folder:
                yield ["--link-mode=hardlink", "--cache-dir", folder]

    def _pip(self, arguments: Command, indexes: Indexes) -> tuple[int, str]:
        options, variables = uv_settings(indexes)
        if self.untrusted:
            variables = inherited(untrusted=True) | sources_in(variables)
        return self.log.transcript(uv("pip", *arguments, "--python", self.python, *options), variables)


def _hashes_in(package: Mapping[str, Any]) -> set[str]:
    """The hashes of a package in a pylock.toml: of its wheels, or else of its sources."""
    files = package.get("wheels") or [package.get("sdist", {})]
    return {f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", ())}


def _is_answer(output: str) -> bool:
    """Whether uv failed over what its sources hold. Any other failure may be gone the next time."""
    about_packages = _NO_SOLUTION in output or "Failed to build" in output
    return about_packages and not _NOT_ASKED.search(output)


@contextmanager
def _files(**contents: Collection[str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="inductor-rig-") as folder:
        for name, lines in contents.items():
            Path(folder, name).write_text("".join(f"{line}\n" for line in lines))
        yield Path(folder)
