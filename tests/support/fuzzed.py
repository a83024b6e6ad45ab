"""Made-up results of random programs."""

from inductor_rig.results.records import Config, Job, Result
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.fuzz.protocol import SUITE, ProgramCause

CONFIG = Config("main", SUITE, "", "", "cuda", "accuracy")
CODE = "def forward(v0):\n    return v0.flip(0)"


def programs(*causes):
    """One program that passes, and one that fails by each of the named `causes`."""
    results = [Result(Job(CONFIG, "program-0", FuzzSettings()), "pass")]
    for number, name in enumerate(causes, 1):
        cause = ProgramCause(
            name, "fail_accuracy", "{}", description=f"{name} differs", code=CODE, reproducer="import torch"
        )
        job = Job(CONFIG, f"program-{number}", FuzzSettings())
        results.append(Result(job, cause.status, name, details=Details(causes=[cause])))
    return results
