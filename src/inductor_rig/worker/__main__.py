"""Start the worker in a stack's interpreter.

python __main__.py server CONTROL_FD PRELOAD_JSON     serve the engine
python __main__.py job REQUEST_JSON                   run one job
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

PACKAGE = "inductor_rig_worker"


def main() -> None:
    # The package is loaded by its location: with its folder or the tool's on the path, they could
    # shadow the stack's own packages.
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    if sys.argv[1] == "server":
        importlib.import_module(f"{PACKAGE}.forkserver").serve(int(sys.argv[2]), json.loads(sys.argv[3]))
    else:
        importlib.import_module(f"{PACKAGE}.process").run(json.loads(sys.argv[2]))


if __name__ == "__main__":
    main()
