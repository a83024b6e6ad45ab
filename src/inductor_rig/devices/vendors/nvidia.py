"""NVIDIA GPUs and their MIG slices. NVML finds and reads them, and `nvidia-smi` sets their clocks."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from inductor_rig.devices.gpus import Gpu, Reading
from inductor_rig.devices.machine import cpus_near
from inductor_rig.devices.vendors.base import Advice, ClockSetting, TorchBuild, Vendor
from inductor_rig.devices.vendors.masks import positions
from inductor_rig.devices.vendors.tools import DriverError, ask_tool
from inductor_rig.errors import InputError

TOOL = "nvidia-smi"
MASK = "CUDA_VISIBLE_DEVICES"
_DRIVER_FOR_CUDA_13 = 580


@dataclass(frozen=True)
class _NvmlDevice:
    uuid: str
    name: str
    memory: int | None
    address: str = ""
    driver: str = ""
    slices: tuple["_NvmlDevice", ...] | None = None
    """None unless MIG is on. A GPU with MIG on and no slice computes nothing."""
    fault: str = ""

    @property
    def parts(self) -> list["_NvmlDevice"]:
        """What a job can be given: its MIG slices, or else the whole of it."""
        if self.slices is None:
            return [self]
        return [replace(part, address=self.address, driver=self.driver) for part in self.slices]


def find() -> list[Gpu]:
    gpus = _list()
    return [
        Gpu(
            "cuda",
            index,
            id=re.sub(r"[^\w-]", "-", part.uuid),
            name=part.name,
            memory=part.memory,
            # A UUID means the same GPU whatever CUDA_DEVICE_ORDER says.
            mask={MASK: part.uuid},
            near_cpus=cpus_near(part.address),
            driver=part.driver,
            handle=part.uuid,
            fault=part.fault,
        )
        for index, part in enumerate(_let_through(gpus))
    ]


def _let_through(gpus: list[_NvmlDevice]) -> list[_NvmlDevice]:
    if not gpus:
        return []
    mask = os.environ.get(MASK)
    if mask is not None and mask.strip().startswith("MIG-"):
        parts = [part for gpu in gpus for part in gpu.parts]
        return [parts[at] for at in positions(MASK, mask, [part.uuid for part in parts])]
    chosen = positions(MASK, mask, [gpu.uuid for gpu in gpus])
    # The driver lists GPUs by bus address and CUDA lists the fastest first. Only equal GPUs agree.
    models = {gpu.name for gpu in gpus if not gpu.fault}
    in_bus_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len(models) <= 1
    if mask and "GPU-" not in mask and 0 < len(chosen) < len(gpus) and not in_bus_order:
        raise InputError(
            f"{MASK}={mask} is ambiguous: the GPUs differ, so CUDA and {TOOL} may number them differently.",
            "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name the GPUs by UUID.",
        )
    return [part for at in chosen for part in gpus[at].parts]


def _nvml() -> Any:
    import pynvml

    return pynvml


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """NVML's answer, or None: virtual machines, containers and MIG slices leave some queries unanswered."""
    try:
        return query(*arguments)
    except _nvml().NVMLError:
        return None


def _list() -> list[_NvmlDevice]:
    """Every GPU of the host, in the driver's order."""
    nvml = _nvml()
    try:
        nvml.nvmlInit()
        driver = nvml.nvmlSystemGetDriverVersion()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        # CUDA's toolkit has a stub of the library, which says that no driver is loaded.
        is_absent = error.value in (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED)
        if is_absent and not shutil.which(TOOL):
            return []
        raise DriverError("NVML", str(error)) from error
    gpus = []
    for index in range(count):
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            address = getattr(_optional(nvml.nvmlDeviceGetPciInfo, handle), "busId", "")
            gpus.append(replace(_describe(handle), address=address, driver=driver, slices=_slices(handle)))
        except nvml.NVMLError_NoPermission:
            continue  # A device cgroup hides it from CUDA too.
        except nvml.NVMLError as error:
            # It keeps its place, so that a mask's numbers still mean the same GPUs.
            gpus.append(_NvmlDevice(f"lost-{index}", "NVIDIA GPU", None, driver=driver, fault=str(error)))
    return gpus


def _describe(handle: object) -> _NvmlDevice:
    memory = getattr(_optional(_nvml().nvmlDeviceGetMemoryInfo, handle), "total", None)
    return _NvmlDevice(_nvml().nvmlDeviceGetUUID(handle), _nvml().nvmlDeviceGetName(handle), memory)


def _slices(handle: object) -> tuple[_NvmlDevice, ...] | None:
    places = range(_optional(_nvml().nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    handles = (_optional(_nvml().nvmlDeviceGetMigDeviceHandleByIndex, handle, place) for place in places)
    slices = tuple(_describe(found) for found in handles if found is not None)
    current_mode, _pending = _optional(_nvml().nvmlDeviceGetMigMode, handle) or (0, 0)
    return slices if slices or current_mode else None


def read(gpu: Gpu) -> Reading:
    _optional(_nvml().nvmlInit)
    if (handle := _optional(_nvml().nvmlDeviceGetHandleByUUID, gpu.handle)) is None:
        return Reading()
    processes = _optional(_nvml().nvmlDeviceGetComputeRunningProcesses, handle)
    return Reading(
        getattr(_optional(_nvml().nvmlDeviceGetMemoryInfo, handle), "used", None),
        _optional(_nvml().nvmlDeviceGetTemperature, handle, _nvml().NVML_TEMPERATURE_GPU),
        None if processes is None else frozenset(process.pid for process in processes),
    )


class _NvidiaClocks:
    """The highest clocks, as Tritonbench's workflow sets them."""

    _UNLOCKED = "unlocked"
    _FIELDS = (
        "persistence_mode",
        *("clocks.applications.memory", "clocks.applications.graphics"),
        *("clocks.max.memory", "clocks.max.graphics"),
    )

    def domains(self, gpu: Gpu) -> list[str]:
        if gpu.handle.startswith("MIG-"):
            raise DriverError(TOOL, "a MIG slice shares its clocks with the GPU's other slices")
        return [gpu.handle]

    def read(self, domain: str) -> dict[str, ClockSetting]:
        query = f"--query-gpu={','.join(self._FIELDS)}"
        answer = ask_tool(TOOL, query, "--format=csv,noheader,nounits", "-i", domain)
        persistence, memory, graphics, top_memory, top = map(str.strip, answer.split(","))
        # Without persistence the driver forgets the clocks whenever the GPU has no process.
        mode = {"Disabled": "0", "Enabled": "1"}.get(persistence)
        settings = {"persistence": ClockSetting(mode, "1")} if mode else {}
        if not top.isdecimal():
            raise DriverError(TOOL, f"the highest clock is {top}")
        # These come first because they can be read, and so put back. New drivers no longer have them.
        if (memory + graphics + top_memory).isdecimal():
            return settings | {"application": ClockSetting(f"{memory},{graphics}", f"{top_memory},{top}")}
        return settings | {"graphics": ClockSetting(self._UNLOCKED, f"{top},{top}", readable=False)}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        flag = {"persistence": "-pm", "application": "-ac", "graphics": "-lgc"}[name]
        return ["-i", domain, *(["-rgc"] if value == self._UNLOCKED else [flag, value])]


def _driver_advice(gpu: Gpu) -> Iterator[Advice]:
    major = gpu.driver.partition(".")[0]
    if major.isdecimal() and int(major) < _DRIVER_FOR_CUDA_13:
        yield Advice(
            f"cuda driver {gpu.driver} is too old for the CUDA 13 build of torch.",
            f"Update it to {_DRIVER_FOR_CUDA_13} or later, or add --set torch.version=2.14.1 "
            "--set torch.flavour=cu126, which is the last release for CUDA 12.",
        )


VENDOR = Vendor(
    device="cuda",
    torch_device="cuda",
    tool=TOOL,
    find=find,
    read=read,
    has_compute_gpus=lambda: bool(_list()),
    hide_all={MASK: ""},
    pci_id="0x10de",
    error_pattern=r"CUDA (driver )?error|CU(BLAS|DNN)_STATUS",
    torch=TorchBuild(
        "cu130",
        r"cu\d+",
        "USE_CUDA",
        version_attribute="cuda",
        on_pypi=True,
        nightly_flavour="cu132",
        compiler="nvcc",
        toolkit_variables=("CUDA_HOME", "CUDA_PATH", "CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT"),
        toolkit_folder="/usr/local/cuda",
    ),
    clocks=_NvidiaClocks(),
    driver_advice=_driver_advice,
)
