"""The processor and memory that this process may use, from Linux's /proc and /sys."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from inductor_rig.devices.gpus import Machine

ROOT = Path("/")


def this_machine(root: Path = ROOT) -> Machine:
    cpus = frozenset(os.sched_getaffinity(0))
    return Machine(
        name=platform.node(),
        processor=processor_name(root),
        cores=max(1, int(min([len(cpus), *_cpu_quotas(root)]))),
        memory=min([_installed_memory(), *_memory_limits(root)]),
        cpu_groups=_physical_cores(cpus, root),
    )


def processor_name(root: Path = ROOT) -> str:
    model = re.search(r"^model name\s*: (.+)", _text(root / "proc/cpuinfo"), re.MULTILINE)
    return " ".join(model[1].split()) if model and model[1] != "unknown" else platform.machine()


def cpus_near(address: str, root: Path = ROOT) -> frozenset[int]:
    """The CPUs of a PCI device's NUMA node. None are known in most virtual machines."""
    # NVIDIA writes the domain with eight digits, and in capitals.
    device = root / "sys/bus/pci/devices" / address.lower()[-len("0000:00:00.0") :]
    if not _text(device / "numa_node").isdecimal():
        return frozenset()
    return _cpu_list(_text(device / "local_cpulist"))


def kills_at_memory_limit(root: Path = ROOT) -> int:
    """How many processes of this control group the kernel has ended for memory. 0 where it has no limit."""
    if all(limit >= _installed_memory() for limit in _memory_limits(root)):
        return 0
    # The nearest group that counts them. Those above it also count the kills in other containers.
    for folder in _cgroups("memory", root):
        events = _text(folder / "memory.events") or _text(folder / "memory.oom_control")
        if found := re.search(r"(?m)^oom_kill (\d+)", events):
            return int(found[1])
    return 0


def _installed_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _physical_cores(cpus: frozenset[int], root: Path) -> tuple[frozenset[int], ...]:
    groups: list[frozenset[int]] = []
    left = set(cpus)
    while left:
        first = min(left)
        siblings = _text(root / f"sys/devices/system/cpu/cpu{first}/topology/thread_siblings_list")
        groups.append(_cpu_list(siblings) & left | {first})
        left -= groups[-1]
    return tuple(groups)


def _cpu_quotas(root: Path) -> Iterator[float]:
    for folder in _cgroups("cpu", root):
        version_1 = [_text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us")]
        match _text(folder / "cpu.max").split() or version_1:
            case [quota, period] if quota.isdecimal() and period.isdecimal():
                yield int(quota) / int(period)


def _memory_limits(root: Path) -> Iterator[int]:
    for folder in _cgroups("memory", root):
        limits = (_text(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
        yield from (int(limit) for limit in limits if limit.isdecimal())


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, whose limits all apply.

    A container may see its own group at the top of the mount, with the deeper folders absent.
    """
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / folder for folder in (group, *group.parents))


def _cpu_list(text: str) -> frozenset[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return frozenset(cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
