"""What a job says, and what it puts up with, where only real torch or transformers can show it."""

from pathlib import Path

import pytest
import transformers
from whole_jobs import in_file, report_of

from inductor_rig.worker.audit.errors import percentage

BREAKS_IN_A_LOOP = """
import torch
class Loops(torch.nn.Module):
    def forward(self, x):
        for _ in range(2):
            torch._dynamo.graph_break()
            x = x + 1
        return x
    def get_example_inputs(self): return (torch.ones(3),)
"""


def test_a_model_that_is_not_compiled_names_its_graph_break(tmp_path):
    (tmp_path / "loops.py").write_text(BREAKS_IN_A_LOOP)
    report = report_of(in_file(tmp_path / "loops.py", "Loops"))
    assert report.status == "not_compiled" and "graph break: " in report.reason, report.reason
    assert "graph_break()" in report.reason and "\n" not in report.reason, report.reason


def test_an_error_has_few_digits():
    assert list(map(percentage, (1e-5, 0.5, 4e28))) == ["0.001%", "50%", "over 100,000%"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_saved_model_loads_after_an_editor_has_saved_its_config(tmp_path, encoding):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], image_size=16)
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    file = Path(tmp_path, "config.json")
    file.write_text(file.read_text(), encoding=encoding)
    report = report_of(
        {"source": "hub", "name": "saved", "folder": str(tmp_path), "batch": 2}, backend="eager"
    )
    assert report.status == "pass", report.reason
