"""The parts of explain's short reproducers: inputs as statements, and excerpts of a user's file."""

import pytest
import torch

from inductor_rig.worker.explain.excerpts import excerpt
from inductor_rig.worker.explain.spelling import CannotSpell, assignments, random_like, spelled_out

FILE = '''"""Words."""
import json
import torch
from torch import nn

RATE, UNUSED = 0.5, 1
LOG = []
count = 0
torch.set_float32_matmul_precision("high")

@torch.compile(dynamic=True)
def step(x):
    global count
    count += 1
    return LOG.append(x) or x * RATE

class Model(nn.Module):
    """More words."""

    def forward(self, x):
        return step(x)

    def get_example_inputs(self):
        return (torch.ones(json.loads("2")),)

x = torch.ones(3)
if __name__ == "__main__":
    print(Model()(x))
'''


def awkward_inputs():
    whole = torch.randn(5, 4)
    return {
        "special": torch.tensor([-0.0, torch.nan, -torch.inf, 1e-42, 1 / 3], requires_grad=True),
        "float8": torch.randn(6).to(torch.float8_e4m3fn),
        "expanded": torch.randn(1, 3, dtype=torch.bfloat16).expand(4, 3),
        "permuted": torch.randint(-5, 90, (3, 7), dtype=torch.int8).t(),
        "flags": torch.tensor([[True, False]]),
        "scalar": torch.tensor(0.1, dtype=torch.float64),
        "nothing": torch.empty(0, 2),
        "whole": whole,
        "part": whole[2:, 1],
    }


@pytest.mark.parametrize("is_random", [False, True])
def test_inputs_keep_their_form_and_their_shared_memory(is_random):
    inputs, made = awkward_inputs(), {"torch": torch}
    values = random_like if is_random else spelled_out
    exec("\n".join(assignments({**inputs, "plain": [1, (0.1,), None]}, values)), made)
    for name, tensor in inputs.items():
        forms = [(each.dtype, each.shape, each.stride(), each.requires_grad) for each in (tensor, made[name])]
        assert forms[0] == forms[1]
        assert is_random or repr(made[name].tolist()) == repr(tensor.tolist())
    assert made["part"].data_ptr() == made["whole"][2, 1].data_ptr()
    assert made["plain"] == [1, (0.1,), None]


def test_random_values_keep_their_size_and_many_real_ones_are_not_spelled_out():
    tiny = torch.randn(1000) * 1e-30
    assert 0.8e-30 < eval(random_like(tiny)).double().std() < 1.2e-30
    with pytest.raises(CannotSpell):
        spelled_out(tiny)


def test_an_excerpt_has_what_the_model_needs_with_its_state_apart(tmp_path):
    (tmp_path / "mine.py").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    source, setup = excerpt(str(tmp_path / "mine.py"), ["Model"], with_effects=True)
    assert setup == "LOG = []\ncount = 0"
    assert all(part in source for part in ("RATE, UNUSED", "matmul_precision", "def step", "import nn"))
    assert not any(part in source for part in ("ords", "json", "compile", "example", "__main__", "ones"))
    assert "import json" in excerpt(str(tmp_path / "mine.py"), ["Model", "get_example_inputs"]).source
