"""How the job of a random program is launched."""

from types import SimpleNamespace

from inductor_rig.results.records import Config, Job
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.suites.fuzz.harness import launch


def launched(device, **settings):
    job = Job(Config("stack", "fuzz", "", "", device, "accuracy"), "program", FuzzSettings(**settings))
    return launch(job, SimpleNamespace(imports=()))


def test_only_a_gpu_goes_without_the_processors_vector_instructions():
    name, on_gpu = "TORCHINDUCTOR_VEC_ISA_OK", launched("cuda")
    assert (
        on_gpu.import_variables[name] == on_gpu.variables[name] == on_gpu.parameters["variables"][name] == "0"
    )
    assert name not in launched("cpu").variables
    assert launched("cuda", variables={name: "1"}).variables[name] == "1"
