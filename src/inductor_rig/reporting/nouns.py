"""What the pages call the things that jobs check."""

from collections.abc import Iterable

from inductor_rig.analysis.program_causes import is_fuzzed
from inductor_rig.results.records import Config, file_of
from inductor_rig.suites import replay


def noun_for(config: Config, models: Iterable[str]) -> str:
    """`program`, `kernel`, `test` or `model`."""
    if is_fuzzed(config):
        return "program"
    if config.suite == replay.NAME and not config.dtype:
        return "kernel"
    return "test" if any(map(file_of, models)) else "model"
