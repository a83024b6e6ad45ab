"""Intel GPUs and their tiles, through `xpu-smi`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from inductor_rig.devices.gpus import Gpu
from inductor_rig.devices.machine import cpus_near
from inductor_rig.devices.pci import DISPLAY_CLASS, PciDevice
from inductor_rig.devices.vendors import xpu_smi
from inductor_rig.devices.vendors.base import Advice, TorchBuild, TritonBuild, Vendor
from inductor_rig.devices.vendors.masks import hides_on_purpose, matches_nothing, ordinal
from inductor_rig.devices.vendors.tools import number
from inductor_rig.devices.vendors.xpu_smi import MASK, TOOL, Adapter
from inductor_rig.errors import InputError, unknown

HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"
BUS_ORDER = "ZE_ENABLE_PCI_ID_DEVICE_ORDER"
SELECTOR = "ONEAPI_DEVICE_SELECTOR"
# An empty mask lets every GPU through, so this one names a GPU that no host has.
HIDE_ALL: Mapping[str, str] = {MASK: "9999"}

_INTEGRATED_ADDRESS = "0000:00:02.0"
_HEADER = "level_zero/ze_api.h"


@dataclass(frozen=True)
class _Unit:
    """What one entry of a mask stands for: a whole GPU, or one tile of a GPU that has several."""

    entry: str
    adapter: Adapter
    tile: int | None = None


def find() -> list[Gpu]:
    if not (adapters := _list()):
        return []
    hierarchy = os.environ.get(HIERARCHY) or "FLAT"
    if hierarchy not in (known := ("FLAT", "COMPOSITE", "COMBINED")):
        raise unknown(HIERARCHY, hierarchy, known)
    units = _selected(_let_through(adapters, composite=hierarchy == "COMPOSITE"))
    # An integrated GPU takes an ordinal, but beside discrete ones it is there for the display.
    units = [unit for unit in units if not _integrated(unit.adapter)] or units
    shared = {HIERARCHY: hierarchy, BUS_ORDER: os.environ.get(BUS_ORDER, "0")}
    if os.environ.get(SELECTOR):
        shared[SELECTOR] = _selector_for_one_gpu()
    return [_gpu(index, unit, {MASK: unit.entry, **shared}) for index, unit in enumerate(units)]


def _list() -> list[Adapter]:
    """The GPUs in the driver's order: by bus address, an integrated one last unless `BUS_ORDER` is set."""
    by_address = sorted(xpu_smi.list_adapters(), key=lambda adapter: adapter.address)
    return by_address if number(os.environ.get(BUS_ORDER)) else sorted(by_address, key=_integrated)


def _integrated(adapter: Adapter) -> bool:
    return adapter.address == _INTEGRATED_ADDRESS


def _tiles(adapter: Adapter) -> list[int | None]:
    return list(range(adapter.tiles)) if adapter.tiles > 1 else [None]


def _let_through(adapters: list[Adapter], composite: bool) -> list[_Unit]:
    places: list[tuple[Adapter, int | None]]
    if composite:
        places = [(adapter, None) for adapter in adapters]
    else:
        places = [(adapter, tile) for adapter in adapters for tile in _tiles(adapter)]
    units = [_Unit(str(at), adapter, tile) for at, (adapter, tile) in enumerate(places)]
    mask = os.environ.get(MASK, "").replace(" ", "")
    if mask in ("", "default"):
        return units
    if "." in mask and not composite:
        raise InputError(
            f"{MASK}={mask} names tiles as GPU.TILE, which the flat hierarchy does not allow.",
            f"Set {HIERARCHY}=COMPOSITE, or count tiles from 0 across the GPUs.",
        )
    entries = set(mask.split(","))
    chosen = []
    for unit in units:  # The driver ignores the mask's order.
        tiles = (_Unit(f"{unit.entry}.{tile or 0}", unit.adapter, tile) for tile in _tiles(unit.adapter))
        chosen += [unit] if unit.entry in entries else [tile for tile in tiles if tile.entry in entries]
    if not chosen and not hides_on_purpose(mask) and mask != HIDE_ALL[MASK]:
        raise matches_nothing(MASK, mask, len(units))
    return chosen


def _selector_terms() -> list[tuple[str, str]]:
    """SYCL's selector has terms such as `level_zero:0,1`, joined by semicolons. `!` makes one discard."""
    terms = (term.partition(":") for term in os.environ.get(SELECTOR, "").replace(" ", "").lower().split(";"))
    return [(backend, devices) for backend, _, devices in terms if backend]


def _selected(units: list[_Unit]) -> list[_Unit]:
    """Those of the mask's units that SYCL's selector lets through. torch uses only its Level Zero GPUs."""
    if not units or not (terms := _selector_terms()):
        return units
    every: set[int | None] = set(range(len(units)))
    accepted = set(every) if all(backend.startswith("!") for backend, _ in terms) else set()
    discarded: set[int | None] = set()
    for backend, devices in terms:
        if backend.removeprefix("!") not in ("level_zero", "*"):
            continue
        for entry in devices.split(","):
            if entry not in ("cpu", "fpga"):
                named = every if entry in ("*", "gpu") else {ordinal(entry, len(units))}
                (discarded if backend.startswith("!") else accepted).update(named)
    if None in accepted | discarded or not accepted - discarded:
        raise InputError(
            f"Cannot tell which of the {len(units)} GPU(s) {SELECTOR}={os.environ[SELECTOR]} lets through.",
            f"Unset it, and choose GPUs with {MASK} or --gpus.",
        )
    return [unit for at, unit in enumerate(units) if at in accepted - discarded]


def _selector_for_one_gpu() -> str:
    """The selector without its numbers, which mean nothing under a job's mask. Other backends stay."""
    terms = []
    for backend, devices in _selector_terms():
        if not re.search(r"\d", devices):
            terms.append(f"{backend}:{devices}")
        elif not backend.startswith("!"):
            terms.append(f"{backend}:gpu")
    return ";".join(terms) or "*:*"


def _gpu(index: int, unit: _Unit, mask: Mapping[str, str]) -> Gpu:
    adapter, whole = unit.adapter, unit.tile is None
    suffix = "" if whole else f".{unit.tile}"
    return Gpu(
        "xpu",
        index,
        id=re.sub(r"\W", "-", f"intel-{adapter.address}{suffix}"),
        # A tile is half the hardware, so its timings must not pass for the whole GPU's.
        name=adapter.name + ("" if whole else " (one tile)"),
        memory=adapter.memory if whole or adapter.memory is None else adapter.memory // adapter.tiles,
        mask=mask,
        near_cpus=cpus_near(adapter.address),
        driver=adapter.driver,
        handle=f"{adapter.handle}{suffix}",
    )


def _is_compute_gpu(adapter: PciDevice) -> bool:
    # Intel's accelerators by class are the NPUs in its processors.
    return adapter.address != _INTEGRATED_ADDRESS and adapter.class_code.startswith(DISPLAY_CLASS)


def _driver_advice(gpu: Gpu) -> Iterator[Advice]:
    searched = (os.environ.get(name, "").split(os.pathsep) for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    folders = [f"{os.environ.get('ZE_PATH', '/usr/local')}/include", "/usr/include", *chain(*searched)]
    if not any(Path(folder, _HEADER).exists() for folder in folders if folder):
        yield Advice(
            f"{_HEADER} was not found, and Triton compiles its launchers against it.",
            "Install libze-dev or level-zero-devel, or set ZE_PATH. `doctor --compile` tries a kernel.",
        )


VENDOR = Vendor(
    device="xpu",
    torch_device="xpu",
    tool=TOOL,
    find=find,
    read=xpu_smi.read,
    has_compute_gpus=lambda: not all(map(_integrated, _list())),
    hide_all=HIDE_ALL,
    pci_id="0x8086",
    is_compute_gpu=_is_compute_gpu,
    error_pattern=r"DEVICE_LOST|ZE_RESULT_ERROR|UR_RESULT_ERROR|PI_ERROR|Native API failed",
    torch=TorchBuild("xpu", "xpu", "USE_XPU"),
    triton=TritonBuild(
        "triton-xpu",
        "pytorch-triton-xpu",
        repo="https://github.com/intel/intel-xpu-backend-for-triton.git",
        pin_files=(".ci/docker/ci_commit_pins/triton-xpu.txt",),
    ),
    default_amp_varies=True,
    cache_variable="NEO_CACHE_DIR",
    clocks=xpu_smi.Clocks(),
    device_files=("dri/renderD*",),
    driver_advice=_driver_advice,
)
