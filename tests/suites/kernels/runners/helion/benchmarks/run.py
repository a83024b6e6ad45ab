"""A stand-in for Helion's runner: it adds a backend to Tritonbench's operator, and forces tuning."""

import argparse
import uuid

from helion.autotuner.base_cache import AutotuneCacheBase

KERNEL_MAPPINGS: dict = {"good": (), "good-bwd": (), "no_example": (), "unstable_key": ()}
KERNEL_METRIC_MAPPINGS = {
    "good": {"triton_op-speedup": "triton_speedup", "helion_op-speedup": "helion_speedup"}
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--kernel")
    options, rest = parser.parse_known_args()

    from tritonbench.run import run
    from tritonbench.utils.triton_op import BACKENDS

    def kernel(size):
        key = uuid.uuid4().hex if options.kernel == "unstable_key" else f"{options.kernel}-{size}"
        AutotuneCacheBase(key).autotune(skip_cache=True)

    if options.kernel != "no_example":
        BACKENDS["helion_op"] = kernel
    run(["--op", options.kernel, *rest])
