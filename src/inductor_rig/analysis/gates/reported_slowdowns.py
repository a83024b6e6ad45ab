"""The slowdowns in a run's `junit.xml`: all that is left of its history where it has no `verdict.json`."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from inductor_rig import limits
from inductor_rig.analysis.gates.unsettled import KeptPoint
from inductor_rig.analysis.points import outcome_point
from inductor_rig.errors import InputError
from inductor_rig.files import read_bytes
from inductor_rig.results.runs import Run

# Every release has stored the gate's line in this form: "slower: A +21.0%, B +6.5% and 3 more".
_SLOWER = re.compile(r"(?:^|; )slower: ([^;]*)")
_MODEL_AND_RISE = re.compile(r"(.+?) \+([0-9]{1,9}\.[0-9])%(?:, |$| and )")


def levels_in_report(run: Run) -> Iterator[KeptPoint]:
    """For each model that the report calls slower, a point at the level that it was slower than."""
    try:
        root = ElementTree.fromstring(read_bytes(run.path / "junit.xml", limits.JSON))
    except (InputError, ElementTree.ParseError):
        return
    lines = {
        case.get("name"): problem.get("message", "")
        for case in root.iterfind("testsuite[@name='gates']/testcase")
        for problem in case
    }
    for config, outcomes in run.by_config.items():
        line = lines.get(config.label) or lines.get(f"{config.label} on {config.stack}", "")
        slower = _SLOWER.search(line)
        rises = dict(_MODEL_AND_RISE.findall(slower[1])) if slower else {}
        for outcome in outcomes:
            model, point = outcome.job.model, outcome_point(outcome, -1, f"the nights before {run.name}")
            if model in rises and point.value and run.started:
                level = point.value / (1 + float(rises[model]) / 100)
                yield KeptPoint(config, model, run.started - 1, point._replace(value=level, speedup=None))
