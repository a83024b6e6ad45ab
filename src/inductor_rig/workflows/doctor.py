"""Checking that a machine can build stacks and run jobs, with a remedy for each fault."""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from inductor_rig.devices.cards import Card
from inductor_rig.devices.discovery import find_cards, read_card, this_machine
from inductor_rig.devices.vendors import VENDORS
from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.stacks.catalogue import named_stacks
from inductor_rig.stacks.credentials import redact
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.index_config import uv_settings
from inductor_rig.stacks.source.toolchain import compiler_version, require_compiler

GIB = 2**30
_ROOM_FOR_A_STACK = 15 * GIB
_ROOM_FOR_ANYTHING = 2 * GIB
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_PCI_GPU_CLASSES = ("0x03", "0x12")
_SOURCES = (
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONSTRAINT",
)
_OPENMP_PROGRAM = (
    "#include <omp.h>\n#include <optional>\nint main() { return std::optional(omp_get_max_threads()) < 1; }"
)


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


@dataclass(frozen=True)
class Diagnosis:
    topic: str
    level: Level
    text: str
    remedy: str = ""


def examine() -> Iterator[Diagnosis]:
    machine = this_machine()
    yield Diagnosis(
        "machine", Level.OK, f"{machine.processor}, {machine.cores} cores, {machine.memory / GIB:.0f} GiB"
    )
    checks = {
        "devices": _devices,
        "masks": _masks,
        "compiler": _compiler,
        "tools": _tools,
        "oneapi": _oneapi,
        "sources": _sources,
        "stacks": _stack_files,
        "disk": _disk,
    }
    for topic, check in checks.items():
        try:
            yield from check()
        except InputError as error:
            yield Diagnosis(topic, Level.FAULT, error.cause, error.remedy)


def _devices() -> Iterator[Diagnosis]:
    found = False
    for device, vendor in VENDORS.items():
        try:
            cards = find_cards(device)
        except InputError as error:
            yield Diagnosis("devices", Level.FAULT, error.cause, error.remedy)
            continue
        found = found or bool(cards)
        yield from map(_card, cards)
        if cards:
            yield from _driver(cards[0])
        elif not shutil.which(vendor.tool) and _on_pci_bus(device):
            text = f"The PCI bus has a GPU that may serve as {device}, but {vendor.tool} is not on PATH."
            yield Diagnosis(
                "devices", Level.WARNING, text, f"To use it, install its driver and {vendor.tool}."
            )
    if not found:
        yield Diagnosis("devices", Level.OK, "No GPU is visible, so jobs run on the CPU.")


def _card(card: Card) -> Diagnosis:
    text = f"{card.label}: {card.name}" + (f", {card.memory / GIB:.0f} GiB" if card.memory else "")
    used = read_card(card).used_memory or 0
    if used > max(GIB, (card.memory or 0) // 10):
        text += f", of which {used / GIB:.0f} GiB are taken"
        return Diagnosis(
            "devices", Level.WARNING, text, "Timings need it idle: end its users, or choose with --gpus."
        )
    return Diagnosis("devices", Level.OK, text)


def _driver(card: Card) -> Iterator[Diagnosis]:
    vendor = VENDORS[card.device]
    advice = [
        Diagnosis("drivers", Level.WARNING, each.problem, each.remedy) for each in vendor.driver_advice(card)
    ]
    yield from advice or [
        Diagnosis("drivers", Level.OK, f"{card.device} driver {card.driver or 'of unknown version'}")
    ]
    for pattern in vendor.device_files:
        files = list(Path("/dev").glob(pattern))
        if files and not any(os.access(file, os.R_OK | os.W_OK) for file in files):
            remedy = "Join the group that owns it, usually `render`, and log in again."
            yield Diagnosis("drivers", Level.FAULT, f"{files[0]} cannot be opened.", remedy)


def _on_pci_bus(device: str) -> bool:
    return any(
        (folder / "vendor").read_text().strip() == VENDORS[device].pci_id
        and (folder / "class").read_text().startswith(_PCI_GPU_CLASSES)
        for folder in _PCI_DEVICES.glob("*")
    )


def _masks() -> Iterator[Diagnosis]:
    hiding = {name: value for vendor in VENDORS.values() for name, value in vendor.hide_all.items()}
    masks = {name: os.environ[name] for name in hiding if name in os.environ}
    for name, value in masks.items():
        if value.strip() in ("", "-1") and not hiding[name]:
            yield Diagnosis(
                "masks", Level.WARNING, f"{name}={value!r} hides every GPU.", "Unset it to use them."
            )
        else:
            yield Diagnosis("masks", Level.OK, f"{name}={value}: --gpus counts within it.")
    for vendor in VENDORS.values():
        yield from (
            Diagnosis("masks", Level.WARNING, each.problem, each.remedy) for each in vendor.mask_advice()
        )
    if not masks:
        yield Diagnosis("masks", Level.OK, "None is set.")


def _compiler() -> Iterator[Diagnosis]:
    require_compiler(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        options = ["-std=c++17", "-fopenmp", "-x", "c++", "-", "-o", f"{folder}/program"]
        command = [*shlex.split(os.environ.get("CXX") or "g++"), *options]
        done = subprocess.run(command, input=_OPENMP_PROGRAM, capture_output=True, text=True, check=False)
    if done.returncode:
        text = f"{compiler_version(os.environ)} cannot build C++17 with OpenMP: {done.stderr.strip()[:200]}"
        yield Diagnosis("compiler", Level.FAULT, text, "Install a newer g++, or for clang its libomp.")
    else:
        yield Diagnosis("compiler", Level.OK, compiler_version(os.environ))
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        text = "This Python has no Python.h, which Inductor and Triton compile against."
        yield Diagnosis(
            "compiler", Level.FAULT, text, "Install its headers, such as the python3-dev package."
        )


def _tools() -> Iterator[Diagnosis]:
    uses = {"git": "components from source need it", "ccache": "it speeds up building a second commit"}
    for tool, use in uses.items():
        if path := shutil.which(tool):
            yield Diagnosis("tools", Level.OK, path)
        else:
            yield Diagnosis("tools", Level.WARNING, f"{tool} is not on PATH.", f"Install it: {use}.")


def _oneapi() -> Iterator[Diagnosis]:
    toolkits = {
        root: versions for root in oneapi.toolkit_roots() if (versions := oneapi.toolkit_versions(root))
    }
    for root, versions in toolkits.items():
        yield Diagnosis("oneapi", Level.OK, f"{root}: {', '.join(versions)}")
    if not toolkits:
        yield Diagnosis("oneapi", Level.OK, "No toolkit. Only building torch or IPEX for XPU needs one.")
    if os.environ.keys() & {"SETVARS_COMPLETED", "CMPLR_ROOT"}:
        text = "A toolkit is active in this shell. Stacks clean it out, but --python inherits it."
        yield Diagnosis(
            "oneapi", Level.WARNING, text, "With torch's XPU wheels and --python, use a fresh shell."
        )


def _sources() -> Iterator[Diagnosis]:
    options, variables = uv_settings()
    given = [*options, *(f"{name}={redact(variables[name])}" for name in _SOURCES if variables.get(name))]
    yield from (
        Diagnosis("sources", Level.OK, text) for text in given or ["uv's configuration, or else PyPI"]
    )


def _stack_files() -> Iterator[Diagnosis]:
    stacks = dict(named_stacks())
    errors = [each for each in stacks.values() if isinstance(each, InputError)]
    yield Diagnosis("stacks", Level.OK, f"{len(stacks) - len(errors)} in envs/")
    yield from (Diagnosis("stacks", Level.FAULT, error.cause, error.remedy) for error in errors)


def _disk() -> Iterator[Diagnosis]:
    for folder, variable in ((home(), "INDUCTOR_RIG_HOME"), (Path(tempfile.gettempdir()), "TMPDIR")):
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        free = shutil.disk_usage(existing).free
        text = f"{folder}: {free / GIB:.0f} GiB free"
        remedy = f"Free some with `invoke clean`, or set {variable} to a larger disk."
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            yield Diagnosis(
                "disk", Level.FAULT, f"{folder} cannot be written.", f"Set {variable} to a folder of yours."
            )
        elif free < _ROOM_FOR_ANYTHING:
            yield Diagnosis("disk", Level.FAULT, text, remedy)
        elif free < _ROOM_FOR_A_STACK and folder == home():
            yield Diagnosis(
                "disk", Level.WARNING, f"{text}, which a GPU stack and its caches can fill", remedy
            )
        else:
            yield Diagnosis("disk", Level.OK, text)
