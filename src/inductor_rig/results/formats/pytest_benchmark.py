"""The JSON that pytest-benchmark writes."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import opened, read_text
from inductor_rig.results.formats.harness_csv import is_measurement, without_duplicates
from inductor_rig.results.formats.json_documents import expecting, parse_json
from inductor_rig.results.records import PERFORMANCE, Config, Job, Metric, Result
from inductor_rig.results.runs import Plan, Run
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import FAIL_TO_RUN, PASS

_BEGINNING = 64 * 1024
_OWN_KEY = re.compile(rb'"machine_info"\s*:|"benchmarks"\s*:\s*\[\s*\{.*"stats"', re.DOTALL)
_READABLE = "The JSON that can be read is pytest-benchmark's; a data.js goes with --history."


def is_pytest_benchmark(path: Path) -> bool:
    """Whether a JSON file begins as pytest-benchmark's do, or is empty, as it is when no benchmark ran."""
    with opened(path, sys.maxsize) as file:
        beginning = file.read(_BEGINNING).replace(b"\0", b"")  # Without its zeros, UTF-16 reads as ASCII.
    return not beginning.strip() or bool(_OWN_KEY.search(beginning))


def read_pytest_benchmark(path: Path, config: Config) -> Run:
    """A result for each benchmark, named by its node id."""
    text = read_text(path, limits.JSON)
    if not text.strip():
        raise InputError(f"{path} is empty.", "pytest-benchmark leaves it so when no benchmark ran.")
    _refuse_other_formats(text, path)
    document = parse_json(text, path)
    config = replace(config, scenario=PERFORMANCE)
    with expecting("pytest-benchmark", path):
        processor = (document.get("machine_info") or {}).get("cpu") or {}
        hardware = str(processor.get("brand_raw") or processor.get("brand") or "")
        commit = str((document.get("commit_info") or {}).get("id") or "")
        found = [_result(benchmark, config, hardware, commit) for benchmark in document["benchmarks"]]
        started = _time(document["datetime"]) if document.get("datetime") else None
    results, notes = without_duplicates(found)
    plan = Plan(tuple(result.job for result in results))
    return Run(path, plan, tuple(results), started=started, notes=tuple(notes))


def _refuse_other_formats(text: str, path: Path) -> None:
    if '"benchmarks"' in text:
        return
    if '"benchmark_values"' in text:
        cause = "holds records of PyTorch's benchmark database (v3), which state no status, unit or direction"
    elif '"unit"' in text and '"value"' in text:
        cause = "is custom input for github-action-benchmark, which does not say whether bigger is better"
    else:
        cause = "has no `benchmarks` list"
    raise InputError(f"{path} {cause}.", _READABLE)


def _result(benchmark: Mapping[str, Any], config: Config, hardware: str, commit: str) -> Result:
    job = Job(config, str(benchmark.get("fullname") or benchmark["name"]))
    stats = benchmark["stats"]
    if not is_measurement(stats["mean"]):
        return Result(job, FAIL_TO_RUN, f"the mean time is {stats['mean']!r:.40}")
    rounds = stats.get("data") or []
    whole = len(rounds) == stats.get("rounds") and rounds and all(map(is_measurement, rounds))
    samples = tuple(seconds * 1000 for seconds in (rounds if whole else [stats["mean"]]))
    details = Details(from_pytest=True, averaged=not whole, commit=commit)
    return Result(job, PASS, "", {"latency": Metric(samples, "ms", "lower")}, details, hardware=hardware)


def _time(text: str) -> float:
    # Older files give UTC without saying so.
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
