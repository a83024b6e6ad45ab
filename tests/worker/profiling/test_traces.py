"""The GPU's side. Its events are stand-ins, with the methods of torch's `_KinetoEvent`."""

import json
import subprocess
from pathlib import Path

import pytest

import inductor_rig

pytestmark = pytest.mark.torch

# As Inductor's `define_kernel` lays a Triton kernel out.
WRAPPER = """
triton_per_fused__to_copy_add_native_layer_norm_3 = async_compile.triton('triton_per_fused__to_copy_add_native_layer_norm_3', '''
@triton_heuristics.persistent_reduction(size_hints={'x': 512, 'r0_': 1024})
@triton.jit
def triton_per_fused__to_copy_add_native_layer_norm_3(in_ptr0, xnumel, r0_numel):
    xnumel = 512
    r0_numel = 768
    rnumel = r0_numel
''', device_str='cuda')
"""  # noqa: E501

SCRIPT = """
import json, sys
from types import SimpleNamespace as Fields
sys.path.insert(0, sys.argv[1])
from torch._C._autograd import DeviceType
from torch._inductor.codecache import PyCodeCache
from worker.profiling import generated, traces

def event(start, name, nanoseconds, device=DeviceType.CUDA):
    return Fields(
        name=lambda: name, start_ns=lambda: start, duration_ns=lambda: nanoseconds, device_type=lambda: device
    )

PyCodeCache.modules.append(Fields(call=None, __file__="wrapper.py"))
norm = "triton_per_fused__to_copy_add_native_layer_norm_3"
events = [event(0, "cudaGraphLaunch", 10**9, DeviceType.CPU)]
for step, disturbed in enumerate((1, 9, 1)):
    events += [event(100 * step + call, norm, 10**6 * disturbed) for call in range(2)]
    events += [event(100 * step + 5, "void at::native::fill<float>(float*)", 500_000)]
    events += [event(100 * step + 10 + number, f"tiny{number}", 1000) for number in range(70)]
print(json.dumps(traces.table(traces.on_gpu(events[::-1], generated.triton_kernels()), 3)))
"""


def test_a_gpus_events_become_the_median_step_and_only_the_longest_kernels_are_kept(stack_python):
    Path("wrapper.py").write_text(WRAPPER)
    command = [stack_python, "-c", SCRIPT, Path(inductor_rig.__file__).parent]
    (norm, fill, *tiny), others = json.loads(subprocess.check_output(command))

    name, size, code, calls, milliseconds = norm
    assert (name, size) == ("triton_per_fused__to_copy+add+native_layer_norm_3", str(512 * 768))
    assert (len(code), calls, milliseconds) == (10, 2, 2.0)
    assert fill == ["fill<float>(float*)", "", "", 1, 0.5]
    assert (len(tiny), others) == (58, 0.012)
