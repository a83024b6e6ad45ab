"""The GPUs on the PCI bus, which Linux lists whether or not a driver or a vendor's tool is installed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FOLDER_VARIABLE = "INDUCTOR_RIG_PCI_DEVICES"
DISPLAY_CLASS = "0x03"
ACCELERATOR_CLASS = "0x12"


@dataclass(frozen=True)
class PciDevice:
    address: str
    vendor_id: str
    class_code: str
    bridge: str
    """The address of the bridge that it is behind."""
    driver: str
    """The kernel's. Empty where none is bound."""


def pci_gpus(vendor_id: str) -> Iterator[PciDevice]:
    """The vendor's display controllers and accelerators."""
    for folder in sorted(Path(os.environ.get(FOLDER_VARIABLE) or "/sys/bus/pci/devices").glob("*")):
        try:
            vendor, class_code = ((folder / name).read_text().strip() for name in ("vendor", "class"))
        except OSError:
            continue
        if vendor == vendor_id and class_code.startswith((DISPLAY_CLASS, ACCELERATOR_CLASS)):
            driver = (folder / "driver").resolve().name if (folder / "driver").is_symlink() else ""
            yield PciDevice(folder.name, vendor, class_code, folder.resolve().parent.name, driver)
