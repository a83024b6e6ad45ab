"""The variables of a source build. Those that shape its wheel are fixed by the lock, and in its key."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from inductor_rig.devices.discovery import this_machine
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.variables import extended, inherited, inside, prepended
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.source.recipes import GIB, Read, is_on, recipe_for, sets_speed
from inductor_rig.stacks.spec.schema import TORCH, TRITON

_STRAY = ("DEBUG", "REL_WITH_DEB_INFO", "BUILD_VERSION", "NINJA_STATUS")
"""Set in a shell for some other program, they would change a build. Only `build_env` can set them."""
_OF_THE_HOST = ("HOME", "PATH", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH")
_BACKENDS_OF_2023 = {"xpu": "intel_xpu_backend", "rocm": "amd_hip_backend"}


def shaping_variables(
    name: str, device: str, read: Read, given: Mapping[str, str], earlier: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The variables that shape the wheel: the recipe's, then the inherited ones, then the stack's.

    Those of an `earlier` lock take the place of the inherited ones.
    """
    recipe = recipe_for(name)
    variables = dict(recipe.variables.get(device, {}))
    backend = _BACKENDS_OF_2023.get(device)
    if name == TRITON and backend and backend in (read(".gitmodules") or ""):
        variables[f"TRITON_CODEGEN_{backend.upper()}"] = "1"
    if earlier is None:
        earlier = {key: value for key, value in inherited().items() if recipe.is_shaped_by(key)}
    variables |= earlier
    # What is left of a `${NAME}` is filled in by the build, with its own toolkit and its secrets.
    known = {
        key: value
        for key, value in oneapi.activate(None, Path(), inherited()).items()
        if key not in _OF_THE_HOST
    }
    return variables | {
        key: re.sub(r"\$\{(\w+)\}", lambda found: known.get(found[1], found[0]), value)
        for key, value in given.items()
        if not sets_speed(key)
    }


def without_device(name: str, device: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Shaping variables, less those by which the recipe chose `device`."""
    backend = _BACKENDS_OF_2023.get(device, "")
    of_device = {**recipe_for(name).variables.get(device, {}), f"TRITON_CODEGEN_{backend.upper()}": "1"}
    return {key: value for key, value in variables.items() if of_device.get(key) != value}


def variables_for(stack: LockedStack, name: str, work: Path) -> dict[str, str]:
    """The whole environment of the build in the folder `work`."""
    recipe, component, machine = recipe_for(name), stack.components[name], this_machine()
    # Today's values of what the lock fixed must not get in. What it could not record is a secret.
    secrets = inherited(stack.pass_env).keys() - inherited().keys()
    ambient = {
        key: value
        for key, value in stack.inherited_variables().items()
        if key in secrets or not (recipe.is_shaped_by(key) or key in _STRAY)
    }
    if stack.oneapi or stack.device == "xpu":
        ambient = oneapi.activate(stack.oneapi if recipe.uses_oneapi else None, work / "venv", ambient)
    if name == TORCH:
        # MKL's packages install into the environment's own lib and include.
        ambient = prepended(ambient, "CMAKE_PREFIX_PATH", work / "venv")
    defaults = speed_variables(name, machine.cores, machine.memory) | {
        # Each commit is built in a folder of its own, which must not keep ccache from matching.
        "CCACHE_BASEDIR": str(work),
        "CCACHE_NOHASHDIR": "1",
        "PYTHONUNBUFFERED": "1",
    }
    own = {**component.build_env, **component.speed_env}
    variables = extended(inside(work / "venv", defaults | ambient), own)
    return {"CMAKE_BUILD_PARALLEL_LEVEL": variables["MAX_JOBS"]} | _ccache(variables) | variables


def speed_variables(name: str, cores: int, memory: int) -> dict[str, str]:
    """Defaults that change how long a build takes, and not its wheel."""
    # Left alone, Triton starts two compilers for each CPU of the host, whatever the container's limits.
    jobs = max(1, min(cores, memory // recipe_for(name).memory_per_job))
    variables = {"MAX_JOBS": str(jobs)}
    if name == TRITON:
        variables["TRITON_PARALLEL_LINK_JOBS"] = str(max(1, min(jobs, memory // (8 * GIB))))
        # Both old and new versions take this spelling.
        variables["TRITON_BUILD_WITH_CCACHE"] = "true" if shutil.which("ccache") else "false"
    return variables


def _ccache(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that turn ccache on. CMake itself reads them, so they need no switch in the project."""
    wanted = all(is_on(variables, switch, "1") for switch in ("TRITON_BUILD_WITH_CCACHE", "USE_CCACHE"))
    if not wanted or not shutil.which("ccache", path=variables["PATH"]):
        return {}
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
