"""Finding a model's files, on the hub or in a folder. The planner runs this once, before the jobs."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any, Iterator, Mapping

from huggingface_hub import errors, hf_hub_download, model_info, snapshot_download
from transformers.models.auto import configuration_auto, modeling_auto

from ...job import RunningJob
from ...parameters.protocol import HubModel
from ...protocol import INFRA_ERROR, MODEL_FAIL_TO_LOAD, PASS
from ...report import Failure, failure_of

IMAGE_CLASSIFIER = "AutoModelForImageClassification"
_ARCHITECTURES = {
    "AutoModelForCausalLM": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "AutoModelForMaskedLM": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    IMAGE_CLASSIFIER: modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
}
# Many models are published in both formats, and one is enough.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_TOKEN = "set HF_TOKEN and name it in the stack's pass_env, or run `hf auth login`"


def run(job: RunningJob) -> None:
    model = HubModel.of(job.parameters)
    try:
        folder = files_of(model)
        stored = sum(file.stat().st_size for file in _weights_in(folder))
        config = _read_json(folder / "config.json")
        width = 2 if "16" in str(config.get("dtype") or config.get("torch_dtype")) else 4
        job.report.details.revision = None if model.folder else folder.name
        job.report.details.parameters = stored // width
    except Failure as failure:
        if failure.status != INFRA_ERROR:
            raise
    job.report.status = PASS


def files_of(model: HubModel) -> Path:
    """The model's folder. One in the hub's cache is named after its revision."""
    if model.folder:
        folder = Path(model.folder)
        auto_class_of(folder, model)
    else:
        with _hub_failures(model.name):
            folder = Path(hf_hub_download(model.name, "config.json", revision=model.revision)).parent
            auto_class_of(folder, model)
            if not (model.revision and _weights_in(folder)):
                _download_weights(model, folder)
    if not _weights_in(folder):
        raise Failure(MODEL_FAIL_TO_LOAD, f"its weights, {' or '.join(_WEIGHTS)}, are missing")
    return folder


def _download_weights(model: HubModel, folder: Path) -> None:
    for weights in _WEIGHTS:
        patterns = [weights, "*.index.json"]
        if model.trust_remote_code:
            patterns.append("*.py")
        snapshot_download(model.name, revision=folder.name, allow_patterns=patterns)
        if _weights_in(folder):
            return
    # Offline, a download gives whatever the cache has. Only the hub can say that there are no weights.
    model_info(model.name, revision=folder.name)


def _weights_in(folder: Path) -> list[Path]:
    """The files of the weights, or nothing unless all the shards of one format are there."""
    for pattern in _WEIGHTS:
        whole = pattern.replace("*", "")
        index = folder / f"{whole}.index.json"
        names = {*_read_json(index).get("weight_map", {}).values()} if index.exists() else {whole}
        if names and all((folder / name).exists() for name in names):
            return [folder / name for name in names]
    return []


@contextlib.contextmanager
def _hub_failures(name: str) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except errors.GatedRepoError as error:
        raise Failure(INFRA_ERROR, f"{name} is gated: accept its terms on the hub, then {_TOKEN}") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        reason = f"it is no folder, and the hub has no such model. If it is private, {_TOKEN}"
        raise Failure(MODEL_FAIL_TO_LOAD, reason) from error
    except errors.RevisionNotFoundError as error:
        raise Failure(MODEL_FAIL_TO_LOAD, "the hub no longer has that revision of it") from error
    except errors.RemoteEntryNotFoundError as error:
        raise Failure(
            MODEL_FAIL_TO_LOAD, "it has no config.json, so it is no model of transformers"
        ) from error
    except Exception as error:
        # A download reports this one only as the cause of finding no copy in the cache.
        if any(isinstance(found, errors.DisabledRepoError) for found in (error, error.__cause__)):
            raise Failure(MODEL_FAIL_TO_LOAD, "the hub has disabled it") from error
        raise Failure(INFRA_ERROR, f"the download failed: {failure_of(error, '').reason}") from error


def auto_class_of(folder: Path, model: HubModel) -> str:
    """The class of transformers that loads it with its own head."""
    config = _read_json(folder / "config.json")
    kind, remote = str(config.get("model_type")), config.get("auto_map") or {}
    architectures = {*map(str, config.get("architectures") or ())}
    if remote and not model.trust_remote_code and kind not in configuration_auto.CONFIG_MAPPING_NAMES:
        raise Failure(
            MODEL_FAIL_TO_LOAD, "it brings its own Python code, which only --trust-remote-code runs"
        )
    for auto_class, by_kind in _ARCHITECTURES.items():
        names = by_kind.get(kind, ())
        if architectures.intersection([names] if isinstance(names, str) else names) or (
            model.trust_remote_code and auto_class in remote
        ):
            return auto_class
    found = ", ".join(sorted(architectures)) or "not stated"
    reason = f"its architecture is {found}, and not a causal or masked language model or an image classifier"
    raise Failure(MODEL_FAIL_TO_LOAD, f"{reason}. A --suite FILE.py can wrap any model")


def _read_json(path: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise Failure(MODEL_FAIL_TO_LOAD, f"its {path.name} cannot be read: {error}") from error
