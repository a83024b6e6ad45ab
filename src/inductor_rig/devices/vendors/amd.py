"""AMD GPUs and their partitions, through `amd-smi`."""

import os
import re
from collections.abc import Iterator
from typing import Any

from inductor_rig.devices.gpus import Gpu, Reading
from inductor_rig.devices.machine import cpus_near
from inductor_rig.devices.pci import ACCELERATOR_CLASS, PciDevice, pci_gpus
from inductor_rig.devices.vendors.base import Advice, ClockSetting, TorchBuild, TritonBuild, Vendor
from inductor_rig.devices.vendors.masks import positions
from inductor_rig.devices.vendors.tools import DriverError, ask_json, in_bytes, number
from inductor_rig.errors import InputError
from inductor_rig.files import MIB

TOOL = "amd-smi"
LOWER_MASK = "ROCR_VISIBLE_DEVICES"
UPPER_MASKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
"""Two names for one layer, which chooses among the GPUs that the lower one lets through."""
_PCI_ID = "0x1002"
_PROCESSORS_OWN_BRIDGE = ":00:08.1"


def find() -> list[Gpu]:
    if not (listed := _list()):
        return []
    uuids = [str(entry.get("hip_uuid")) for entry in listed]
    facts = {entry["gpu"]: entry for entry in _ask("static", "--asic", "--vram", "--driver")}
    gpus = []
    let_through = _let_through(uuids)
    integrated = _integrated_addresses()
    # An integrated GPU takes an ordinal, but beside discrete ones it is there for the display.
    discrete = [at for at in let_through if listed[at]["bdf"] not in integrated]
    for index, at in enumerate(discrete or let_through):
        entry, known = listed[at], facts.get(listed[at]["gpu"])
        # Some GPUs have no UUID and some share one.
        unique = re.fullmatch(r"GPU-[0-9a-f]+", uuids[at]) and uuids.count(uuids[at]) == 1
        gpus.append(
            Gpu(
                "rocm",
                index,
                id=re.sub(r"\W", "-", f"amd-{entry['bdf']}-{entry.get('partition_id', 0)}"),
                name=str(_field(known, "asic", "market_name") or "AMD GPU"),
                memory=in_bytes(number(_field(known, "vram", "size")), MIB),
                mask={LOWER_MASK: uuids[at] if unique else str(at), **dict.fromkeys(UPPER_MASKS)},
                # A partition has an address of its own, which the PCI bus does not know.
                near_cpus=cpus_near(entry["bdf"].rpartition(".")[0] + ".0"),
                driver=str(_field(known, "driver", "version") or ""),
                handle=str(entry["gpu"]),
            )
        )
    return gpus


def _list() -> list[dict[str, Any]]:
    """The GPUs in the runtime's order, which is that of the kernel's nodes and often not the tool's own."""
    try:
        listed = _ask("list", "-e")
    except DriverError:
        listed = _ask("list")  # Older releases have no -e, which adds the UUIDs that masks use.
    return sorted(listed, key=lambda entry: (number(entry.get("node_id")) or 0, entry["gpu"]))


def _integrated_addresses() -> set[str]:
    return {device.address for device in pci_gpus(_PCI_ID) if not _is_compute_gpu(device)}


def _has_compute_gpus() -> bool:
    return bool({listed["bdf"] for listed in _list()} - _integrated_addresses())


def _let_through(uuids: list[str]) -> list[int]:
    lower_mask = os.environ.get(LOWER_MASK)
    lower = positions(LOWER_MASK, lower_mask, uuids)
    upper = {name: os.environ[name].replace(" ", "") for name in UPPER_MASKS if name in os.environ}
    settings = " and ".join(f"{name}={mask}" for name, mask in upper.items())
    if len(set(upper.values())) > 1:
        raise InputError(f"{settings} conflict: on ROCm they are one setting.", "Unset one of them.")
    if not upper or not lower:
        return lower
    name, mask = next(iter(upper.items()))
    beyond = [entry for entry in re.findall(r"(?:^|,)(\d{1,9})(?=,|$)", mask) if int(entry) >= len(lower)]
    if lower_mask is not None and beyond:
        raise InputError(
            f"{LOWER_MASK}={lower_mask} and {settings} conflict: the masks stack, and the first leaves "
            f"no GPU {beyond[0]} for {name} to choose.",
            f"Keep only {LOWER_MASK}.",
        )
    return [lower[at] for at in positions(name, mask, [uuids[position] for position in lower])]


def read(gpu: Gpu) -> Reading:
    metrics = next(iter(_ask("metric", "--mem-usage", "--temperature", "--gpu", gpu.handle)), None)
    temperatures = (number(_field(metrics, "temperature", sensor)) for sensor in ("hotspot", "edge"))
    processes = _field(next(iter(_ask("process", "--gpu", gpu.handle)), None), "process_list")
    # An idle GPU has one entry, with a sentence in place of the process.
    pids = [number(_field(process, "process_info", "pid")) for process in processes or ()]
    return Reading(
        in_bytes(number(_field(metrics, "mem_usage", "used_vram")), MIB),
        next((degrees for degrees in temperatures if degrees is not None), None),
        None if processes is None else frozenset(int(pid) for pid in pids if pid),
    )


def _ask(*arguments: str) -> list[dict[str, Any]]:
    """One object for each GPU. ROCm 7 wraps the list that ROCm 6 prints."""
    answer = ask_json(TOOL, *arguments, "--json") or []
    return list(answer["gpu_data"] if isinstance(answer, dict) else answer)


def _field(document: Any, *keys: str) -> Any:
    """The value under `keys`, or None. Any level may be `N/A`, and a quantity may come with its unit."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    value = document.get("value") if isinstance(document, dict) else document
    return None if value == "N/A" else value


class _AmdClocks:
    """Performance determinism, which caps the clock low enough for the GPU to hold it under load."""

    _SHARE_OF_TOP = 0.9

    def domains(self, gpu: Gpu) -> list[str]:
        # A GPU's partitions differ only in the last digit of their bus address.
        devices = {str(entry["gpu"]): entry["bdf"].rpartition(".")[0] for entry in _ask("list")}
        if list(devices.values()).count(devices[gpu.handle]) > 1:
            raise DriverError(TOOL, "a partition shares its clocks with the GPU's other partitions")
        return [gpu.handle]

    def read(self, domain: str) -> dict[str, ClockSetting]:
        [metrics] = _ask("metric", "--perf-level", "--clock", "--gpu", domain)
        level = metrics["perf_level"].removeprefix("AMDSMI_DEV_PERF_LEVEL_")
        if level == "DETERMINISM":
            return {"level": ClockSetting(level, level)}
        if level != "AUTO":
            raise DriverError(TOOL, f"the performance level is {level}, and only AUTO can be put back")
        top = metrics["clock"]["gfx_0"]["max_clk"]["value"]
        return {"level": ClockSetting(level, str(int(round(top * self._SHARE_OF_TOP, -2))))}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        return ["set", "--gpu", domain, "--perf-determinism" if value.isdecimal() else "--perf-level", value]


def _is_compute_gpu(entry: PciDevice) -> bool:
    # The MI300A is part of its processor too, but its class is accelerator. ROCm cannot use `radeon`.
    integrated = entry.bridge.endswith(_PROCESSORS_OWN_BRIDGE)
    return entry.class_code.startswith(ACCELERATOR_CLASS) or not (integrated or entry.driver == "radeon")


def _mask_advice() -> Iterator[Advice]:
    if {LOWER_MASK, UPPER_MASKS[0]} <= os.environ.keys():
        yield Advice(
            f"{UPPER_MASKS[0]} counts within {LOWER_MASK}, so the two may leave no GPU.", "Keep one of them."
        )


VENDOR = Vendor(
    device="rocm",
    torch_device="cuda",
    tool=TOOL,
    find=find,
    read=read,
    has_compute_gpus=_has_compute_gpus,
    hide_all=dict.fromkeys((LOWER_MASK, *UPPER_MASKS), ""),
    pci_id=_PCI_ID,
    is_compute_gpu=_is_compute_gpu,
    error_pattern=r"HIP (driver )?error|HSA_STATUS_ERROR",
    torch=TorchBuild(
        "rocm10.0",
        r"rocm[\d.]+",
        "USE_ROCM",
        version_attribute="hip",
        preparation=("tools/amd_build/build_amd.py",),
        nightly_flavour="rocm10.1",
        earlier_flavours=(((2, 9), "rocm6.4"), ((2, 10), "rocm7.1"), ((2, 14), "rocm7.2")),
        compiler="hipcc",
        toolkit_variables=("ROCM_PATH",),
        toolkit_folder="/opt/rocm",
    ),
    triton=TritonBuild("triton-rocm", "pytorch-triton-rocm"),
    clocks=_AmdClocks(),
    device_files=("kfd", "dri/renderD*"),
    mask_advice=_mask_advice,
)
