"""How each vendor's tool reads and sets clocks. `clocks` decides when, and puts them back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from inductor_rig.devices.cards import Card
from inductor_rig.devices.vendors import amd, intel, nvidia
from inductor_rig.devices.vendors.base import DriverError, ask, ask_json, number


@dataclass(frozen=True)
class ClockSetting:
    now: str
    locked: str
    readable: bool = True
    """If not, `now` is only the driver's default."""


class Control(Protocol):
    """Each method raises DriverError where the tool cannot do it."""

    TOOL: str

    def domains(self, card: Card) -> list[str]:
        """The tool's names for the parts of the card that each have a clock."""

    def read(self, domain: str) -> dict[str, ClockSetting]:
        """By name, in the order in which they are set."""

    def arguments(self, domain: str, name: str, value: str) -> list[str]: ...


class Nvidia:
    """The highest clocks, as Tritonbench's workflow sets them."""

    TOOL = nvidia.TOOL
    _UNLOCKED = "unlocked"
    _FIELDS = (
        "persistence_mode",
        *("clocks.applications.memory", "clocks.applications.graphics"),
        *("clocks.max.memory", "clocks.max.graphics"),
    )

    def domains(self, card: Card) -> list[str]:
        if card.handle.startswith("MIG-"):
            raise DriverError(self.TOOL, "a MIG slice shares its clocks with the GPU's other slices")
        return [card.handle]

    def read(self, domain: str) -> dict[str, ClockSetting]:
        query = f"--query-gpu={','.join(self._FIELDS)}"
        answer = ask(self.TOOL, query, "--format=csv,noheader,nounits", "-i", domain)
        persistence, memory, graphics, top_memory, top = map(str.strip, answer.split(","))
        # Without persistence the driver forgets the clocks whenever the card has no process.
        mode = {"Disabled": "0", "Enabled": "1"}.get(persistence)
        settings = {"persistence": ClockSetting(mode, "1")} if mode else {}
        if not top.isdecimal():
            raise DriverError(self.TOOL, f"the highest clock is {top}")
        # These come first because they can be read, and so put back. New drivers no longer have them.
        if (memory + graphics + top_memory).isdecimal():
            return settings | {"application": ClockSetting(f"{memory},{graphics}", f"{top_memory},{top}")}
        return settings | {"graphics": ClockSetting(self._UNLOCKED, f"{top},{top}", readable=False)}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        flag = {"persistence": "-pm", "application": "-ac", "graphics": "-lgc"}[name]
        return ["-i", domain, *(["-rgc"] if value == self._UNLOCKED else [flag, value])]


class Amd:
    """Performance determinism, which caps the clock low enough for the card to hold it under load."""

    TOOL = amd.TOOL
    _SHARE_OF_TOP = 0.9

    def domains(self, card: Card) -> list[str]:
        # A GPU's partitions differ only in the last digit of their bus address.
        devices = {str(gpu["gpu"]): gpu["bdf"].rpartition(".")[0] for gpu in self._ask("list")}
        if list(devices.values()).count(devices[card.handle]) > 1:
            raise DriverError(self.TOOL, "a partition shares its clocks with the GPU's other partitions")
        return [card.handle]

    def read(self, domain: str) -> dict[str, ClockSetting]:
        [metrics] = self._ask("metric", "--perf-level", "--clock", "--gpu", domain)
        level = metrics["perf_level"].removeprefix("AMDSMI_DEV_PERF_LEVEL_")
        if level == "DETERMINISM":
            return {"level": ClockSetting(level, level)}
        if level != "AUTO":
            raise DriverError(self.TOOL, f"the performance level is {level}, and only AUTO can be put back")
        top = metrics["clock"]["gfx_0"]["max_clk"]["value"]
        return {"level": ClockSetting(level, str(int(round(top * self._SHARE_OF_TOP, -2))))}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        return ["set", "--gpu", domain, "--perf-determinism" if value.isdecimal() else "--perf-level", value]

    def _ask(self, *arguments: str) -> Any:
        answer = ask_json(self.TOOL, *arguments, "--json")
        return answer["gpu_data"] if isinstance(answer, dict) else answer


class Intel:
    """Each tile's lowest frequency is raised to its highest, so a limit that the host has set holds."""

    TOOL = intel.TOOL

    def domains(self, card: Card) -> list[str]:
        return [card.handle] if "." in card.handle else list(self._tiles(card.handle))

    def read(self, domain: str) -> dict[str, ClockSetting]:
        tile = self._tiles(domain.partition(".")[0])[domain]
        low, high = (int(number(tile[f"{end}_frequency"]) or 0) for end in ("min", "max"))
        if not 0 < low <= high:
            raise DriverError(self.TOOL, "it does not give the range of frequencies")
        return {"frequency": ClockSetting(f"{low},{high}", f"{high},{high}")}

    def arguments(self, domain: str, name: str, value: str) -> list[str]:
        device, tile = domain.split(".")
        return ["config", "-d", device, "-t", tile, "--frequencyrange", value]

    def _tiles(self, device: str) -> dict[str, Mapping[str, Any]]:
        answer = ask_json(self.TOOL, "config", "-d", device, "-j")
        if not (tiles := answer.get("tile_config_data")):
            raise DriverError(self.TOOL, str(answer.get("error") or "it lists no tile"))
        return {tile["tile_id"].replace("/", "."): tile for tile in tiles}


CONTROLS: Mapping[str, Control] = {"cuda": Nvidia(), "rocm": Amd(), "xpu": Intel()}
