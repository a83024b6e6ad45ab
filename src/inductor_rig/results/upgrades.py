"""Filling in, as records are read, the fields that earlier releases did not store.

Nothing else knows how releases differ. A field that was only added needs nothing here: it has a default.
"""

import re
from dataclasses import replace
from xml.etree import ElementTree

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_bytes
from inductor_rig.results.records import PERFORMANCE, Job, Result
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.scope import LeftOut, Purpose, values_of
from inductor_rig.results.settings import ModelSettings
from inductor_rig.worker.explain.protocol import ALIASING
from inductor_rig.worker.protocol import FAIL_ACCURACY, FAIL_TO_RUN

_ALIASING = re.compile(r"shares? memory with")
_EXCEPTION = re.compile(r"\w+(?=:|$)")
# The gate's line has this form in every release: "slower: A 4.2x, B +6.5% and 3 more".
_SLOWER = re.compile(r"(?:^|; )slower: ([^;]*)")
_MODEL_AND_RISE = re.compile(r"(.+?) \+?([0-9]{1,9}\.[0-9])([%x])(?:, |$| and )")


def upgraded_plan(plan: Plan) -> Plan:
    """A plan of release 0.1.0, which recorded only its name, and `partial` if options had narrowed it."""
    if plan.rules.against:
        purpose = Purpose.PR
    elif plan.name == "repro":
        purpose = Purpose.REPRO
    elif plan.name == "bisect":
        purpose = Purpose.SEARCH
    else:
        purpose = Purpose.NARROWED if plan.rules.partial else Purpose.NIGHT
    # The command chose these. A shard may lack some of them by chance.
    chosen = values_of(("scenario", "device", "variant"), plan.jobs)
    # It kept the plan's rules even for the jobs that the command had left out.
    return replace(plan, purpose=purpose, left_out=LeftOut(chosen), inferred=True, optional_rules=plan.rules)


def upgraded_result(result: Result) -> Result:
    if not isinstance(result.job.settings, ModelSettings):
        return result
    details = result.details
    if result.job.config.scenario == PERFORMANCE and details.timing_unchanged_since is None:
        # Release 0.1.0 had only the first timing protocol.
        details = replace(details, timing_unchanged_since=1)
    if not details.symptom and (symptom := _symptom_in_reason(result)):
        details = replace(details, symptom=symptom)
    return result if details is result.details else replace(result, details=details)


def _symptom_in_reason(result: Result) -> str:
    """Up to release 0.2.0, only the reason said how a job had failed."""
    if result.status == FAIL_ACCURACY and _ALIASING.search(result.reason):
        return ALIASING
    if result.status == FAIL_TO_RUN and (exception := _EXCEPTION.match(result.reason)):
        return exception[0]
    return ""


def reported_slowdowns(run: Run) -> dict[Job, float]:
    """For each job that the run's gate found slower, its latency as a multiple of the earlier one.

    Up to release 0.2.0 a run stored no verdict, and only its `junit.xml` said this.
    """
    try:
        root = ElementTree.fromstring(read_bytes(run.path / "junit.xml", limits.JSON))
    except (InputError, ElementTree.ParseError):
        return {}
    lines = {
        case.get("name"): problem.get("message", "")
        for case in root.iterfind("testsuite[@name='gates']/testcase")
        for problem in case
    }
    ratios: dict[Job, float] = {}
    for config, outcomes in run.by_config.items():
        line = lines.get(config.label) or lines.get(f"{config.label} on {config.stack}", "")
        slower = _SLOWER.search(line)
        rises = {
            model: 1 + float(figure) / 100 if unit == "%" else float(figure)
            for model, figure, unit in _MODEL_AND_RISE.findall(slower[1] if slower else "")
        }
        ratios |= {
            outcome.job: rises[outcome.job.model] for outcome in outcomes if outcome.job.model in rises
        }
    return ratios
