"""Checks that a stored run's values have the types that its readers rely on.

A wrong one raises TypeError, ValueError or KeyError, which the journal reports as damage.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from itertools import groupby
from types import UnionType
from typing import Any

from inductor_rig import limits
from inductor_rig.results.records import Config, Metric, Result
from inductor_rig.results.runs import Plan, StackRecord

_NUMBER = float | int | None
_TIME = float | int
_POSITIVE = ("latency", "eager_latency", "speedup")
_MOST_SHARDS = 100_000


def _require(kind: type | UnionType, /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
            raise TypeError(f"{name} cannot be {json.dumps(value, default=str):.60}")


def check_manifest(plan: Plan, stacks: Sequence[StackRecord], started: object, host: Any) -> None:
    _require(_NUMBER, started=started)
    _require(dict, host=host, files=plan.files)
    _require(str, name=plan.name, **{f"the digest of {path}": digest for path, digest in plan.files.items()})
    _require(_NUMBER, memory=host.get("memory"), cores=host.get("cores"))
    _require(list, gpus=host.get("cards", []))
    for gpu in host.get("cards", []):
        _require(dict, gpu=gpu)
        _require(str, label=gpu["label"], name=gpu["name"])
    for stack in stacks:
        _require(str, name=stack.name, digest=stack.digest, device=stack.device)
        _require(dict, source=stack.source, versions=stack.versions, commits=stack.commits)
        _require(str | None, **{**stack.versions, **stack.commits})
        _require(str, **stack.packages)
        _require(dict, left_out_of_patches=stack.left_out_of_patches)
        _require(list, **stack.left_out_of_patches)
    _check_jobs(plan)
    for name in (*plan.left_out.models, *plan.left_out.skip):
        _require(str, left_out=name)
    if unknown := plan.left_out.only.keys() - {field.name for field in fields(Config)}:
        raise KeyError(min(unknown))
    if plan.budget:
        _require(float | int, **vars(plan.budget))
    if plan.shard:
        _require(int, index=plan.shard.index, count=plan.shard.count)
        _require(int, **plan.shard.whole)
        _require(str, digest=plan.shard.digest)
        if not 0 <= plan.shard.index < plan.shard.count <= _MOST_SHARDS:
            raise ValueError(f"there is no shard {plan.shard.index}/{plan.shard.count}")


def _check_jobs(plan: Plan) -> None:
    if len(plan.jobs) > limits.JOBS:
        raise ValueError(f"it has more than the limit of {limits.JOBS:,} jobs")
    jobs = (*plan.jobs, *plan.other_shards, *plan.left_out.jobs, *plan.left_out.skip_listed)
    for config, _ in groupby(job.config for job in jobs):
        _require(str, **asdict(config))
    for job in jobs:
        if not isinstance(job.model, str):
            _require(str, model=job.model)
    if len(set(plan.jobs)) < len(plan.jobs):
        raise ValueError("a job is planned twice")


def checked(result: Result) -> Result:
    """The result, without any metric that has no samples or a negative time."""
    _require(str, status=result.status, reason=result.reason, log=result.log)
    _require(str, host=result.host, gpu=result.gpu, hardware=result.hardware)
    _require(bool, void=result.void)
    check_times(result)
    for name, metric in result.metrics.items():
        _require(str, unit=metric.unit)
        if not all(map(math.isfinite, metric.samples)):
            raise ValueError(f"{name} is not finite")
    measured = {name: metric for name, metric in result.metrics.items() if _is_measured(name, metric)}
    return result if len(measured) == len(result.metrics) else replace(result, metrics=measured)


def check_times(result: Result) -> None:
    _require(_NUMBER, started=result.started, finished=result.finished)
    for interval in result.intervals:
        _require(_TIME, start=interval.start, end=interval.end)


def _is_measured(name: str, metric: Metric) -> bool:
    return bool(metric.samples) and (name not in _POSITIVE or metric.value >= 0)
