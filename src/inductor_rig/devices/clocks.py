"""Holding the clocks of leased GPUs still, and putting them back however the command ends.

The earlier values are written to the lease folder before anything is changed. Every command that needs a
clock locked holds a shared lock on a file there, and whoever finds no holder left puts the values back.
"""

import fcntl
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import lock_descriptor, unlock_descriptor

from inductor_rig.devices.gpus import CPU, Gpu
from inductor_rig.devices.leases import LeaseTable, lease_folder
from inductor_rig.devices.vendors import VENDORS
from inductor_rig.devices.vendors.base import ClockControl
from inductor_rig.devices.vendors.tools import DriverError, ask_tool
from inductor_rig.errors import InputError
from inductor_rig.files import write_atomically

SUDO = "INDUCTOR_RIG_SUDO"
"""Names the command that is put before a tool to change a clock, such as `sudo -n`."""

Say = Callable[[str], None]

_SUFFIX = ".clocks"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Any user can write in the lease folder, and what is read there becomes arguments of a privileged tool.
_PLAIN = re.compile(r"\w[\w.,-]*", re.ASCII)
_REFUSED = re.compile(r"not supported|unable to", re.IGNORECASE)
_FAULTS = (InputError, OSError, KeyError, TypeError, ValueError, AttributeError)
_REMEDY = f"It needs root: set {SUDO}='sudo -n' if sudo allows the tool. Otherwise leave --lock-clocks out."


@contextmanager
def locked_clocks(gpus: Sequence[Gpu], say: Say) -> Iterator[None]:
    """Lock the clocks of all of these GPUs, or of none."""
    if not (lockable := [gpu for gpu in gpus if gpu.device != CPU]):
        raise InputError("--lock-clocks needs a GPU, and this run has none.", "Leave it out.")
    with ExitStack() as held:
        for gpu in lockable:
            try:
                for name in _control(gpu.device).domains(gpu):
                    held.enter_context(_Domain(gpu.device, name).locked(say))
            except _FAULTS as error:
                raise InputError(
                    f"Cannot lock the clocks of {gpu.label}: {_cause(error)}", _REMEDY
                ) from error
        say(f"Locked the clocks of {', '.join(gpu.label for gpu in lockable)}.")
        yield


def restore_leftovers(say: Say) -> None:
    """Put back what a killed command left locked. A failure is said, and stops no run."""
    for record in sorted(lease_folder().glob(f"*{_SUFFIX}")):
        device, _, name = record.stem.partition("-")
        if device in VENDORS and _PLAIN.fullmatch(name):
            domain = _Domain(device, name)
            with domain.files() as (holders, turnstile):
                if domain.release(holders, turnstile, say):
                    say(f"Put back the clocks of {device} GPU {name}, which an earlier command left locked.")


@dataclass(frozen=True)
class _Domain:
    """A part of a GPU with a clock of its own."""

    device: str
    name: str

    @contextmanager
    def locked(self, say: Say) -> Iterator[None]:
        with self.files() as (holders, turnstile):
            try:
                self._join(holders, turnstile)
                yield
            finally:
                self.release(holders, turnstile, say)

    @contextmanager
    def files(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The lock files: one that holders share, and one that is held while anything changes."""
        with closing(LeaseTable()) as lease_table:
            holders, turnstile = map(Path, lease_table.lock_files(self._record.name))
        with holders.open("rb") as first, turnstile.open("rb") as second:
            yield first, second

    def release(self, holders: IO[bytes], turnstile: IO[bytes], say: Say) -> bool:
        """Whether values were put back, which they are unless another command still needs the lock."""
        with _turn(turnstile):
            try:
                return _is_alone(holders) and self._restore()
            except _FAULTS as error:
                say(
                    f"The clocks of {self.device} GPU {self.name} are still locked: {_cause(error)}\n"
                    f"The next run tries again. The earlier values are in {self._record}."
                )
                return False
            finally:
                # Within the turn: two commands that end together must not each leave it to the other.
                unlock_descriptor(holders.fileno())

    @property
    def _record(self) -> Path:
        return lease_folder() / f"{self.device}-{self.name}{_SUFFIX}"

    def _join(self, holders: IO[bytes], turnstile: IO[bytes]) -> None:
        with _turn(turnstile):
            if _is_alone(holders):
                # No hold is kept meanwhile, or the next command would take a failed lock for a good one.
                unlock_descriptor(holders.fileno())
                self._restore()
                self._lock()
            fcntl.flock(holders, fcntl.LOCK_SH)  # filelock has no shared lock on a plain file.

    def _lock(self) -> None:
        earlier: dict[str, str] = {}
        for name, setting in _control(self.device).read(self.name).items():
            if setting.now == setting.locked:
                continue
            self._remember(earlier | {name: setting.now})
            try:
                self._set(name, setting.locked)
            except DriverError as error:
                # What cannot be read would otherwise be put back, with a tool that refuses that too.
                if not setting.readable and error.__cause__ is None:
                    self._remember(earlier)
                raise
            earlier[name] = setting.now
        for name, setting in _control(self.device).read(self.name).items():
            if setting.readable and setting.now != setting.locked:
                raise InputError(f"the {name} setting stayed at {setting.now}.")

    def _restore(self) -> bool:
        if earlier := self._remembered():
            settings = _control(self.device).read(self.name)
            for name, value in reversed(earlier.items()):
                if not settings[name].readable or settings[name].now != value:
                    self._set(name, value)
            settings = _control(self.device).read(self.name)
            if stuck := [name for name, value in earlier.items() if settings[name].now != value]:
                raise InputError(f"the {stuck[0]} setting stayed at {settings[stuck[0]].now}.")
        self._record.unlink(missing_ok=True)
        return bool(earlier)

    def _set(self, name: str, value: str) -> None:
        vendor, arguments = VENDORS[self.device], _control(self.device).arguments(self.name, name, value)
        prefix = shlex.split(os.environ.get(SUDO, ""))
        answer = ask_tool(*prefix, vendor.tool, *arguments, without=vendor.hide_all)
        # Both nvidia-smi and amd-smi exit 0 on a GPU that cannot do it.
        if _REFUSED.search(answer) or not answer:
            raise DriverError(vendor.tool, " ".join(answer.split())[:300] or "it could not be started")

    def _remember(self, earlier: Mapping[str, str]) -> None:
        write_atomically(self._record, json.dumps({"format": 1, "boot": _boot(), "earlier": earlier}))
        self._record.chmod(0o644)

    def _remembered(self) -> dict[str, str]:
        """The earlier values. There are none once the host has restarted, which resets every clock."""
        try:
            record = json.loads(self._record.read_bytes())
        except FileNotFoundError:
            return {}
        if not all(map(_PLAIN.fullmatch, record["earlier"].values())):
            raise InputError(f"{self._record} is damaged.")
        return dict(record["earlier"]) if record["boot"] == _boot() else {}


def _control(device: str) -> ClockControl:
    if (control := VENDORS[device].clocks) is None:
        raise InputError(f"{VENDORS[device].tool} cannot set them.")
    return control


@contextmanager
def _turn(turnstile: IO[bytes]) -> Iterator[None]:
    lock_descriptor(turnstile.fileno())
    try:
        yield
    finally:
        unlock_descriptor(turnstile.fileno())


def _is_alone(holders: IO[bytes]) -> bool:
    return lock_descriptor(holders.fileno(), blocking=False)


def _boot() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""


def _cause(error: Exception) -> str:
    return error.cause if isinstance(error, InputError) else f"{error!r}."
