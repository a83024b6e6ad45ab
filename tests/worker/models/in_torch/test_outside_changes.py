"""Answers of the hub and layouts of transformers that the pinned versions do not show by themselves."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
import transformers
from huggingface_hub import constants
from whole_jobs import in_file, report_of

from inductor_rig.worker.models.hub.download import files_of
from inductor_rig.worker.models.llm.experts import make_checkable
from inductor_rig.worker.parameters.protocol import HubModel
from inductor_rig.worker.report import Failure


@pytest.mark.parametrize(
    ("code", "header", "value", "said"),
    [
        (404, "X-Error-Code", "RevisionNotFound", "no longer has that revision"),
        (403, "X-Error-Message", "Access to this resource is disabled.", "has disabled it"),
    ],
)
def test_a_lasting_refusal_of_the_hub_is_the_models(monkeypatch, tmp_path, code, header, value, said):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(code)
            self.send_header(header, value)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(Failure, match=said) as raised:
            files_of(HubModel("org/model", revision="a" * 40))
        server.shutdown()
    assert raised.value.status == "model_fail_to_load"


def test_the_eager_side_of_an_accuracy_job_does_not_use_the_triton_under_test():
    from torch.backends import python_native

    python_native.triton.enabled = True
    report_of(in_file("own/awkward_modules.py", "SoundRouter"))
    assert not python_native.triton.enabled


@pytest.mark.parametrize("step", [1, -1])
def test_the_router_without_ties_gives_its_results_in_the_order_of_the_one_it_replaces(step):
    """Later releases of transformers reverse the order."""
    sizes = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1}
    model = transformers.GraniteMoeForCausalLM(transformers.GraniteMoeConfig(**sizes))
    block = model.model.layers[0].block_sparse_moe
    block.router.register_forward_hook(lambda _, __, results: results[::step])
    hidden = torch.randn(5, 32)
    expected = [(result.dtype, result.shape) for result in block.router(hidden)]
    make_checkable(model)
    assert [(result.dtype, result.shape) for result in block.router(hidden)] == expected
