"""What the fork server does once, so that no job has to. None of it may touch a device."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import pkgutil
import site
import sys
from pathlib import Path
from typing import Any

from . import builds, torch_names
from .private_name import PrivateName
from .protocol import RUNNERS

_OTHER_MODULES = (
    "sympy.tensor.tensor",
    "sympy.physics.units",
    f"{__package__}.{RUNNERS['accuracy']}",
    f"{__package__}.{RUNNERS['performance']}",
    f"{__package__}.{RUNNERS['fuzz']}",
)


def load(imports: list[str], device: str, warm_up: bool = True, packages: str | None = None) -> None:
    """Import `module` or `module:name` for each of `imports`. Raise if forking is then unsafe."""
    gc.disable()
    # Otherwise asking whether there is a GPU initialises the driver, which no forked child survives.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    if packages:
        put_packages_first(packages)
    if "torch" in imports:
        _try("torch")
    with contextlib.ExitStack() as while_importing:
        if torch := sys.modules.get("torch"):
            _hold_back_compile_pool(torch, while_importing)
            _count_xpus_without_driver(device, while_importing)
        for name in imports:
            _try(name)
        if "torch" in sys.modules:
            patterns = _modules_in(torch_names.SERIALIZED_PATTERNS.path)
            for name in (*torch_names.PRELOADED, *_OTHER_MODULES, *patterns):
                _try(name)
            builds.supervise()
            if warm_up:
                _warm_up(device)
    if "torch" in sys.modules and _device_is_touched():
        raise RuntimeError("the imports initialised a device, so jobs cannot be forked")
    # The collector would otherwise walk, and so copy, all these objects again in every job.
    gc.freeze()
    gc.enable()


def put_packages_first(folder: str) -> None:
    known = list(sys.path)
    site.addsitedir(folder)
    sys.path.sort(key=known.__contains__)


def _warm_up(device: str) -> None:
    """Call the functions that keep their answer for the life of the process.

    They hash torch's and Triton's own files, and find the processor's vector instructions by trial builds.
    """
    _try(torch_names.TORCH_KEY.path, call=True)
    _try(torch_names.TRITON_KEY.path, call=True)
    if device == "cpu":
        _try(torch_names.PICK_VECTOR_ISA.path, call=True)


def _hold_back_compile_pool(torch: Any, undo: contextlib.ExitStack) -> None:
    """Keep torch and IPEX from starting a compile pool on import.

    Before 2.4, torch and IPEX each start a pool on import, which never answers in a forked process.
    With one thread they start none, and each job starts its own. torch 2.0 has no variable for this.
    """
    inductor = Path(torch.__file__).with_name("_inductor")
    if (inductor / "config.py").exists() and not (inductor / "async_compile.py").exists():
        _replace(torch_names.COMPILE_THREADS, 1, undo)


def _count_xpus_without_driver(device: str, undo: contextlib.ExitStack) -> None:
    """Answer how many XPUs there are without asking the driver.

    transformers asks on import, and torch has no check for XPUs that is always safe before a fork.
    The answer is known, as the mask leaves one GPU and the stack has been verified on such a GPU.
    """
    if torch_names.XPU_DEVICE_COUNT.exists:
        _replace(torch_names.XPU_DEVICE_COUNT, lambda: int(device == "xpu"), undo)


def _replace(name: PrivateName, value: object, undo: contextlib.ExitStack) -> None:
    undo.callback(name.set, name.get())
    name.set(value)


def _modules_in(package: str) -> list[str]:
    folder = Path(sys.modules["torch"].__file__ or "").parent.joinpath(*package.split(".")[1:])
    return [f"{package}.{module.name}" for module in pkgutil.iter_modules([str(folder)])]


def _try(name: str, call: bool = False) -> None:
    module, _, attribute = name.partition(":")
    try:
        found = importlib.import_module(module)
        if attribute:
            value = getattr(found, attribute)
            if call:
                value()
    except Exception as error:
        # The job that needs it meets the same error, and reports it as its own.
        print(f"not preloaded: {name}: {error!r}", flush=True)


def _device_is_touched() -> bool:
    checks = [torch_names.CUDA_IS_IN_BAD_FORK.find(), torch_names.XPU_IS_IN_BAD_FORK.find()]
    if (pid := os.fork()) == 0:
        os._exit(any(is_in_bad_fork() for is_in_bad_fork in checks if is_in_bad_fork))
    return os.waitpid(pid, 0)[1] != 0
