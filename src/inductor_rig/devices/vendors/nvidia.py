"""NVIDIA GPUs and their MIG slices, through NVML or, where its library does not load, `nvidia-smi`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pynvml

from inductor_rig.devices.cards import Card, Reading
from inductor_rig.devices.machine import cpus_near
from inductor_rig.devices.vendors.base import DriverError, ask, in_bytes, number, positions
from inductor_rig.errors import InputError
from inductor_rig.files import MIB

TOOL = "nvidia-smi"
MASK = "CUDA_VISIBLE_DEVICES"
HIDE_ALL: Mapping[str, str] = {MASK: ""}


@dataclass(frozen=True)
class _Gpu:
    uuid: str
    name: str
    memory: int | None
    address: str = ""
    driver: str = ""
    slices: tuple["_Gpu", ...] = ()

    @property
    def parts(self) -> list["_Gpu"]:
        """What a job can be given: its MIG slices, or else the whole of it."""
        return [replace(each, address=self.address, driver=self.driver) for each in self.slices] or [self]


def find() -> list[Card]:
    gpus = _list_by_nvml() if _nvml_loads() else _list_by_smi()
    return [
        Card(
            "cuda",
            index,
            id=re.sub(r"[^\w-]", "-", part.uuid),
            name=part.name,
            memory=part.memory,
            # A UUID means the same card whatever CUDA_DEVICE_ORDER says.
            mask={MASK: part.uuid},
            near_cpus=cpus_near(part.address),
            driver=part.driver,
            handle=part.uuid,
        )
        for index, part in enumerate(_let_through(gpus) if gpus else ())
    ]


def _let_through(gpus: list[_Gpu]) -> list[_Gpu]:
    mask = os.environ.get(MASK)
    if mask is not None and mask.strip().startswith("MIG-"):
        parts = [part for gpu in gpus for part in gpu.parts]
        return [parts[at] for at in positions(MASK, mask, [part.uuid for part in parts])]
    chosen = positions(MASK, mask, [gpu.uuid for gpu in gpus])
    # The driver lists cards by bus address and CUDA lists the fastest first. Only equal cards agree.
    in_bus_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({g.name for g in gpus}) == 1
    if mask and "GPU-" not in mask and 0 < len(chosen) < len(gpus) and not in_bus_order:
        raise InputError(
            f"{MASK}={mask} is ambiguous: the GPUs differ, so CUDA and {TOOL} may number them differently.",
            "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name the GPUs by UUID.",
        )
    return [part for at in chosen for part in gpus[at].parts]


def read(card: Card) -> Reading:
    return _read_by_nvml(card.handle) if _nvml_loads() else _read_by_smi(card.handle)


@cache
def _nvml_loads() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """Virtual machines, containers and MIG slices each leave some queries unanswered."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def _list_by_nvml() -> list[_Gpu]:
    gpus = []
    try:
        driver = pynvml.nvmlSystemGetDriverVersion()
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            except pynvml.NVMLError_NoPermission:
                continue  # A device cgroup hides it from CUDA too.
            address = getattr(_optional(pynvml.nvmlDeviceGetPciInfo, handle), "busId", "")
            gpus.append(replace(_describe(handle), address=address, driver=driver, slices=_slices(handle)))
    except pynvml.NVMLError as error:
        raise DriverError("NVML", str(error)) from error
    return gpus


def _describe(handle: object) -> _Gpu:
    memory = getattr(_optional(pynvml.nvmlDeviceGetMemoryInfo, handle), "total", None)
    return _Gpu(pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), memory)


def _slices(handle: object) -> tuple[_Gpu, ...]:
    places = range(_optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    handles = (_optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, place) for place in places)
    return tuple(_describe(each) for each in handles if each is not None)


def _read_by_nvml(uuid: str) -> Reading:
    if (handle := _optional(pynvml.nvmlDeviceGetHandleByUUID, uuid)) is None:
        return Reading()
    processes = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    return Reading(
        getattr(_optional(pynvml.nvmlDeviceGetMemoryInfo, handle), "used", None),
        _optional(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
        None if processes is None else frozenset(process.pid for process in processes),
    )


def _query(what: str, fields: str, *selection: str) -> list[list[str]]:
    lines = ask(TOOL, f"--query-{what}={fields}", "--format=csv,noheader,nounits", *selection).splitlines()
    rows = ([cell.strip() for cell in line.split(",", fields.count(","))] for line in lines if line.strip())
    return [row for row in rows if len(row) == fields.count(",") + 1]


def _list_by_smi() -> list[_Gpu]:
    try:
        rows = _query("gpu", "uuid,memory.total,pci.bus_id,driver_version,mig.mode.current,name")
    except DriverError as error:
        if "No devices were found" in error.cause:
            return []
        raise
    return [
        _Gpu(
            uuid,
            name,
            in_bytes(number(memory), MIB),
            address,
            driver,
            _slices_by_smi(uuid, name) if mig == "Enabled" else (),
        )
        for uuid, memory, address, driver, mig, name in rows
    ]


def _slices_by_smi(uuid: str, name: str) -> tuple[_Gpu, ...]:
    # Only `-L` lists slices, each on a line under its GPU's. Their profile names give rounded sizes.
    section = ask(TOOL, "-L").partition(f"(UUID: {uuid})")[2].partition("\nGPU ")[0]
    lines = re.findall(r"(MIG \S*?(\d+)gb\S*)\s+Device\s+\d+: \(UUID: (\S+)\)", section)
    return tuple(_Gpu(each, f"{name} {profile}", int(size) * 10**9) for profile, size, each in lines)


def _read_by_smi(uuid: str) -> Reading:
    if uuid.startswith("MIG-") or not (rows := _query("gpu", "memory.used,temperature.gpu", "-i", uuid)):
        return Reading()
    used, temperature = map(number, rows[0])
    pids = [pid for (pid,) in _query("compute-apps", "pid", "-i", uuid)]
    known = all(pid.isdecimal() for pid in pids)
    return Reading(in_bytes(used, MIB), temperature, frozenset(map(int, pids)) if known else None)
