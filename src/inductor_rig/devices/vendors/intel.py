"""Intel GPUs and their tiles, through `xpu-smi`."""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from inductor_rig.devices.cards import Card, Reading
from inductor_rig.devices.machine import cpus_near
from inductor_rig.devices.vendors.base import ClockSetting, TorchBuild, TritonBuild, Vendor
from inductor_rig.devices.vendors.masks import hides_on_purpose, matches_nothing, ordinal
from inductor_rig.devices.vendors.tools import DriverError, ask_json, in_bytes, number
from inductor_rig.errors import InputError, unknown
from inductor_rig.files import MIB

TOOL = "xpu-smi"
MASK = "ZE_AFFINITY_MASK"
HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"
BUS_ORDER = "ZE_ENABLE_PCI_ID_DEVICE_ORDER"
SELECTOR = "ONEAPI_DEVICE_SELECTOR"
# An empty mask lets every GPU through, so this one names a GPU that no host has.
HIDE_ALL: Mapping[str, str] = {MASK: "9999"}

_INTEGRATED_ADDRESS = "0000:00:02.0"


@dataclass(frozen=True)
class _Unit:
    """What one entry of a mask stands for: a whole GPU, or one tile of a GPU that has several."""

    entry: str
    gpu: Mapping[str, Any]
    tile: int | None = None


def find() -> list[Card]:
    if not (gpus := _list()):
        return []
    hierarchy = os.environ.get(HIERARCHY) or "FLAT"
    if hierarchy not in (known := ("FLAT", "COMPOSITE", "COMBINED")):
        raise unknown(HIERARCHY, hierarchy, known)
    units = _selected(_let_through(gpus, composite=hierarchy == "COMPOSITE"))
    # An integrated GPU takes an ordinal, but beside discrete ones it is there for the display.
    units = [unit for unit in units if not _integrated(unit.gpu)] or units
    shared = {HIERARCHY: hierarchy, BUS_ORDER: os.environ.get(BUS_ORDER, "0")}
    if os.environ.get(SELECTOR):
        shared[SELECTOR] = "level_zero:gpu"
    return [_card(index, unit, {MASK: unit.entry, **shared}) for index, unit in enumerate(units)]


def _list() -> list[dict[str, Any]]:
    """In the driver's order: by bus address, with an integrated GPU last unless `BUS_ORDER` is set."""
    listed = (ask_json(TOOL, "discovery", "-j") or {"device_list": None})["device_list"] or []
    # Only a question about one GPU gives its memory and tiles, and each takes about a second.
    with ThreadPoolExecutor() as pool:
        gpus = pool.map(
            lambda gpu: gpu | ask_json(TOOL, "discovery", "-d", str(gpu["device_id"]), "-j"), listed
        )
    by_address = sorted(gpus, key=lambda gpu: gpu["pci_bdf_address"])
    return by_address if number(os.environ.get(BUS_ORDER)) else sorted(by_address, key=_integrated)


def _integrated(gpu: Mapping[str, Any]) -> bool:
    return bool(gpu["pci_bdf_address"] == _INTEGRATED_ADDRESS)


def _tile_count(gpu: Mapping[str, Any]) -> int:
    return int(number(gpu.get("number_of_tiles")) or 1)


def _tiles(gpu: Mapping[str, Any]) -> list[int | None]:
    return list(range(_tile_count(gpu))) if _tile_count(gpu) > 1 else [None]


def _let_through(gpus: list[dict[str, Any]], composite: bool) -> list[_Unit]:
    places = [(gpu, tile) for gpu in gpus for tile in ([None] if composite else _tiles(gpu))]
    units = [_Unit(str(at), gpu, tile) for at, (gpu, tile) in enumerate(places)]
    mask = os.environ.get(MASK, "").replace(" ", "")
    if mask in ("", "default"):
        return units
    if "." in mask and not composite:
        raise InputError(
            f"{MASK}={mask} names tiles as CARD.TILE, which the flat hierarchy does not allow.",
            f"Set {HIERARCHY}=COMPOSITE, or count tiles from 0 across the cards.",
        )
    entries = set(mask.split(","))
    chosen = []
    for unit in units:  # The driver ignores the mask's order.
        tiles = (_Unit(f"{unit.entry}.{tile or 0}", unit.gpu, tile) for tile in _tiles(unit.gpu))
        chosen += [unit] if unit.entry in entries else [tile for tile in tiles if tile.entry in entries]
    if not chosen and not hides_on_purpose(mask) and mask != HIDE_ALL[MASK]:
        raise matches_nothing(MASK, mask, len(units))
    return chosen


def _selected(units: list[_Unit]) -> list[_Unit]:
    """SYCL's selector chooses again among what the mask lets through."""
    selector = os.environ.get(SELECTOR, "").strip().lower()
    if not units or not selector or re.fullmatch(r"(level_zero|\*):(gpu|\*)", selector):
        return units
    backend, _, devices = selector.partition(":")
    chosen = {ordinal(entry, len(units)) for entry in devices.split(",")}
    if backend != "level_zero" or None in chosen:
        raise InputError(
            f"Cannot tell which of the {len(units)} GPU(s) {SELECTOR}={selector} lets through.",
            f"Unset it, and choose GPUs with {MASK} or --gpus.",
        )
    return [unit for at, unit in enumerate(units) if at in chosen]


def _card(index: int, unit: _Unit, mask: Mapping[str, str]) -> Card:
    gpu, whole = unit.gpu, unit.tile is None
    memory = in_bytes(number(gpu.get("memory_physical_size_byte"))) or None
    suffix = "" if whole else f".{unit.tile}"
    return Card(
        "xpu",
        index,
        id=re.sub(r"\W", "-", f"intel-{gpu['pci_bdf_address']}{suffix}"),
        # A tile is half the hardware, so its timings must not pass for the whole card's.
        name=gpu["device_name"] + ("" if whole else " (one tile)"),
        memory=memory if whole or memory is None else memory // _tile_count(gpu),
        mask=mask,
        near_cpus=cpus_near(gpu["pci_bdf_address"]),
        driver=str(gpu.get("driver_version", "")),
        handle=f"{gpu['device_id']}{suffix}",
    )


def read(card: Card) -> Reading:
    device, _, tile = card.handle.partition(".")
    stats = ask_json(TOOL, "stats", "-d", device, "-j") or {}
    tiles = [each for each in stats.get("tile_level") or () if tile in ("", str(each["tile_id"]))]
    whole = [] if tile else stats.get("device_level") or []

    def values(metric: str) -> list[float]:
        for entries in (whole, [entry for each in tiles for entry in each["data_list"]]):
            found = (number(entry.get("value")) for entry in entries if entry["metrics_type"] == metric)
            if known := [value for value in found if value is not None]:
                return known
        return []

    used = values("XPUM_STATS_MEMORY_USED")
    return Reading(
        in_bytes(sum(used), MIB) if used else None,
        max(values("XPUM_STATS_GPU_CORE_TEMPERATURE"), default=None),
        # Processes are listed by card, where a job on the other tile would look like an intruder.
        None if tile else _pids(device),
    )


def _pids(device: str) -> frozenset[int] | None:
    processes = (ask_json(TOOL, "ps", "-d", device, "-j") or {}).get("device_util_by_proc_list")
    if processes is None:
        return None
    return frozenset(int(each["process_id"]) for each in processes if each["process_name"] != TOOL)


class _Clocks:
    """Each tile's lowest frequency is raised to its highest, so a limit that the host has set holds."""

    def domains(self, card: Card) -> list[str]:
        return [card.handle] if "." in card.handle else list(self._tiles(card.handle))

    def read(self, domain: str) -> dict[str, ClockSetting]:
        tile = self._tiles(domain.partition(".")[0])[domain]
        low, high = (int(number(tile[f"{end}_frequency"]) or 0) for end in ("min", "max"))
        if not 0 < low <= high:
            raise DriverError(TOOL, "it does not give the range of frequencies")
        return {"frequency": ClockSetting(f"{low},{high}", f"{high},{high}")}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        device, tile = domain.split(".")
        return ["config", "-d", device, "-t", tile, "--frequencyrange", value]

    def _tiles(self, device: str) -> dict[str, Mapping[str, Any]]:
        answer = ask_json(TOOL, "config", "-d", device, "-j")
        if not (tiles := answer.get("tile_config_data")):
            raise DriverError(TOOL, str(answer.get("error") or "it lists no tile"))
        return {tile["tile_id"].replace("/", "."): tile for tile in tiles}


VENDOR = Vendor(
    device="xpu",
    torch_device="xpu",
    tool=TOOL,
    find=find,
    read=read,
    hide_all=HIDE_ALL,
    pci_id="0x8086",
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
    clocks=_Clocks(),
    device_files=("dri/renderD*",),
)
