"""A stack that is ready to run jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inductor_rig.results.runs import StackRecord

IPEX_MODULE = "intel_extension_for_pytorch"


@dataclass(frozen=True)
class Environment:
    record: StackRecord
    python: Path
    variables: Mapping[str, str]
    """The whole environment of a job, before its GPU's mask, with only the secrets that are named."""
    checkouts: Mapping[str, Path] = field(default_factory=dict)
    """The working trees of the components that are only checked out, and of plain projects."""
    imports: tuple[str, ...] = ()
    """Modules that every job imports after torch, such as IPEX."""
    distributions: Mapping[str, str] = field(default_factory=dict)
    """What was installed when it was built or adopted, which `verify` expects to find again."""
    is_temporary: bool = False
    """It serves one step of a search, so the hosts of a cluster do not keep it."""
