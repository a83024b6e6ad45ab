"""The Invoke tasks. `invoke --list` names them."""

import sys
from pathlib import Path

from invoke.main import program

sys.path.insert(0, str(Path(__file__).parent / "src"))

from inductor_rig.cli.program import namespace
from inductor_rig.cli.usage import check_usage

__all__ = ["namespace"]

check_usage(program)
