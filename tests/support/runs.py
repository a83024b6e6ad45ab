"""Reading what a command left."""

from pathlib import Path

from inductor_rig.results.journal import read_run

MODELS = Path(__file__).parents[1] / "models"
MISCOMPILES = Path(__file__).parents[2] / "miscompiles"


def results_by(folder, *fields):
    """The results that count, by model and these fields of the configuration."""
    found = {}
    for outcome in read_run(Path(folder)).outcomes:
        key = (outcome.job.model, *(getattr(outcome.job.config, field) for field in fields))
        found[key if fields else key[0]] = outcome.result
    return found


def statuses_by(folder, *fields):
    return {key: result.status for key, result in results_by(folder, *fields).items()}
