"""The Invoke tasks. `invoke --list` names them."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "src"))

from inductor_rig.extend import invoke_tasks

namespace = invoke_tasks()
