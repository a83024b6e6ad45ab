"""Looking at an environment from inside, through `worker/checks/verify_stack.py`."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig.devices.discovery import torch_device
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import VENDORS
from inductor_rig.errors import StackError
from inductor_rig.locations import WORKER
from inductor_rig.programs import ask
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.build_log import BuildLog, naming_stack
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.spec.schema import TRITON

VERIFY_SCRIPT = WORKER.parent / "checks" / "verify_stack.py"
_PROBE_SECONDS = 600


@dataclass(frozen=True)
class Inventory:
    """What the package metadata says. Taking one imports none of the packages."""

    python: str
    executable: str
    distributions: Mapping[str, str]
    """The version, then a space and a digest of the files, by name."""
    versions: Mapping[str, str]
    """The main packages' versions, under the names that records use."""
    triton_providers: Sequence[str]
    torch_source: str
    """A digest of torch's version.py, which notices a rebuilt editable install. Empty without torch."""
    torch_compiled: bool


def inventory(python: Path, variables: Mapping[str, str]) -> Inventory:
    reply = ask([python, "-B", VERIFY_SCRIPT, "inventory"], variables)
    if reply.code is None:
        raise StackError(f"python: {python} does not run: {reply.complaint}.")
    try:
        # A sitecustomize module may have printed first.
        return Inventory(**json.loads(reply.stdout.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        output = reply.complaint[-1000:]
        raise StackError(f"python: {python} is not a working Python 3.8 or later.", output.strip()) from None


def verify(environment: Environment, mask: Mapping[str, str | None]) -> StackRecord:
    """Check that nothing has changed, that it imports, and that the GPU behind `mask` computes."""
    variables = {
        name: value for name, value in {**environment.variables, **mask}.items() if value is not None
    }
    log = BuildLog.begin(f"verify-{environment.record.digest}-{os.urandom(4).hex()}")
    request = {"compute": True, "needs_triton": environment.record.device != CPU}
    with naming_stack(environment.record.name):
        record = _probe(environment, variables, request, log)
    log.path.unlink(missing_ok=True)
    return record


def verify_build(environment: Environment, stack: LockedStack, log: BuildLog) -> StackRecord:
    """The checks that need no GPU, so that a stack can be built on a host that has none."""
    installed = {name: entry.split()[0] for name, entry in environment.distributions.items()}
    for name, component in stack.components.items():
        found = installed.get(component.distribution, "nothing")
        if component.version and found.lower() != component.version.lower():
            raise log.error(f"{name}: {found} is installed, where the lock says {component.version}.")
    request = {
        "needs_triton": TRITON in stack.components and stack.components[TRITON].install,
        "thorough": True,
        "sycl": bool(stack.oneapi and not stack.oneapi.toolkit),
    }
    return _probe(environment, environment.variables, request, log)


def _probe(
    environment: Environment, variables: Mapping[str, str], request: Mapping[str, Any], log: BuildLog
) -> StackRecord:
    record = environment.record
    with tempfile.TemporaryDirectory(prefix="inductor-rig-") as name:
        exchange = Path(name, "probe.json")
        expected = {
            "device": record.device,
            "torch_device": torch_device(record.device),
            "version_attributes": {name: vendor.torch.version_attribute for name, vendor in VENDORS.items()},
            "imports": environment.imports,
            "expected": environment.distributions,
        }
        exchange.write_text(json.dumps({"request": {**request, **expected}, "component": "python"}))
        code = log.attempt(
            [environment.python, VERIFY_SCRIPT, "check", exchange], variables, Path(name), _PROBE_SECONDS
        )
        answer = json.loads(exchange.read_text())
    if code or not answer.get("done"):
        problem = answer.get("problem") or f"it ended the interpreter with exit code {code}."
        raise log.error(
            f"{answer['component']} in the stack {record.name}: {problem}", answer.get("remedy", "")
        )
    # A commit from the lock is full, where the packages know at best a short one.
    return replace(
        record,
        versions={**record.versions, **answer["versions"]},
        commits={**answer["commits"], **record.commits},
    )
