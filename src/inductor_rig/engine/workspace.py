"""Scratch folders and compile caches, and the variables that point a worker at them."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import lock_descriptor

from inductor_rig.devices.vendors import VENDORS
from inductor_rig.engine.command_lines import compiler_scripts, plain_path
from inductor_rig.engine.kept_cache import KeptCache
from inductor_rig.engine.queue import JobRequest
from inductor_rig.locations import home
from inductor_rig.results.records import PERFORMANCE, Job
from inductor_rig.results.runs import StackRecord
from inductor_rig.results.settings import ModelSettings
from inductor_rig.stacks.store import COMPILE_CACHES, Entry, digest_of
from inductor_rig.worker.protocol import KERNELS_FOLDER, to_json

_PREFIX = "inductor-rig-scratch-"
_IN_USE = "in-use"


class Workspace:
    """One command's scratch folders and caches. What a killed command left is removed by the next."""

    def __init__(self, warm_cache: bool) -> None:
        self._warm_cache = warm_cache
        _sweep()
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=plain_path(Path(tempfile.gettempdir()))))
        self._toolchains: dict[str, KeptCache] = {}
        """By the stack's digest."""
        self._warm_caches: dict[Path, KeptCache] = {}
        """Those of the running jobs, by their scratch folders."""
        # Locked before it has the name that others look for.
        self._lock = (self.root / "starting").open("w")
        lock_descriptor(self._lock.fileno())
        (self.root / "starting").rename(self.root / _IN_USE)

    def close(self) -> None:
        remove(self.root)
        for cache in self._toolchains.values():
            cache.close()
        for scratch in list(self._warm_caches):
            self.release(scratch, ended_in_order=False)
        self._lock.close()

    def scratch(self, number: int) -> Path:
        (folder := self.root / str(number)).mkdir()
        return folder

    def release(self, scratch: Path, ended_in_order: bool) -> None:
        """Clear up after a job. One that was killed may have left half a file in its warm cache."""
        remove(scratch)
        if cache := self._warm_caches.pop(scratch, None):
            if not ended_in_order:
                cache.distrust()
            cache.close(files_may_change=True)

    def toolchain(self, stack: StackRecord) -> KeptCache:
        """The stack's cache of trial builds and precompiled headers, which depend on no model."""
        if stack.digest not in self._toolchains:
            self._toolchains[stack.digest] = KeptCache(_kept(stack) / "toolchain")
        return self._toolchains[stack.digest]

    def server_variables(self, stack: StackRecord) -> dict[str, str]:
        folder = self.toolchain(stack).folder
        return {"TMPDIR": str(folder), **_cache_variables(stack, folder)}

    def compiler_scripts(self, stack: StackRecord, variables: Mapping[str, str]) -> dict[str, str]:
        """What takes the place of a `CC` or `CXX` that has several words."""
        return compiler_scripts(variables, _kept(stack) / "compilers")

    def job_variables(self, stack: StackRecord, scratch: Path, request: JobRequest) -> dict[str, str]:
        """The variables that name a job's folders.

        Inductor's folder is always the job's own, as a cached graph would let another job's code run.
        """
        state = self.cache_state(request)
        own = kernels = scratch
        if state == "warm":
            own = kernels = _kept(stack) / "warm" / _key(request.job)
            self._warm_caches[scratch] = KeptCache(own)
        elif state == "shared":
            kernels = self.root / stack.digest
            # A request that names the shared cache repeats a timing, and may take its own graphs again.
            if request.cache:
                own = kernels / _key(request.job)
            _link_kernels(own / "inductor", kernels / "inductor")
        caches = _cache_variables(stack, kernels)
        return {"TMPDIR": str(scratch), **caches, "TORCHINDUCTOR_CACHE_DIR": str(own / "inductor")}

    def cache_state(self, request: JobRequest) -> str:
        """`cold`, `warm` or `shared`. The last starts empty, and has the kernels of the command's jobs."""
        # A kept cache belongs to one job, and the process of a batch runs many.
        if request.cache or (self._warm_cache and request.batch is None):
            return request.cache or "warm"
        # A compile time means nothing if a neighbour has already built some of the kernels.
        return "cold" if request.job.config.scenario == PERFORMANCE else "shared"


def _kept(stack: StackRecord) -> Path:
    return plain_path(home()) / Entry(COMPILE_CACHES, stack.digest).path.relative_to(home())


def _key(job: Job) -> str:
    # A file of models or a backend is known only by its name in the job's id.
    recipe, backend = None, None
    if isinstance(job.settings, ModelSettings):
        recipe, backend = to_json(job.settings.recipe), job.settings.options.backend
    return digest_of([job.config.series, job.model, recipe, backend])


def _link_kernels(own: Path, shared: Path) -> None:
    """Share the files that are keyed by their whole source, and the locks that guard their builds."""
    own.mkdir(parents=True, exist_ok=True)
    for name in (KERNELS_FOLDER, "locks"):
        (shared / name).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (own / name).symlink_to(shared / name)


def _cache_variables(stack: StackRecord, folder: Path) -> dict[str, str]:
    caches = {"TORCHINDUCTOR_CACHE_DIR": folder / "inductor", "TRITON_CACHE_DIR": folder / "triton"}
    if (vendor := VENDORS.get(stack.device)) and vendor.cache_variable:
        # The driver does not create it, and would then cache nothing.
        caches[vendor.cache_variable] = folder / "driver"
        caches[vendor.cache_variable].mkdir(parents=True, exist_ok=True)
    return {name: str(path) for name, path in caches.items()}


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _sweep() -> None:
    """Remove the scratch folders of commands that were killed."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_IN_USE}"):
        with suppress(OSError), marker.open() as file:
            if lock_descriptor(file.fileno(), blocking=False):
                remove(marker.parent)
