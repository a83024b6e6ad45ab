"""The rules for a whole configuration or run, and those that found nothing to judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inductor_rig.analysis.gates.budget import budgeted_plan
from inductor_rig.analysis.gates.items import Aspect, Item, State
from inductor_rig.analysis.gates.measurements import given_limit
from inductor_rig.analysis.measures import OVERHEADS, TITLES
from inductor_rig.analysis.points import best_attempt
from inductor_rig.analysis.totals import Totals
from inductor_rig.results.formats.config_names import DEVICES, UNSPECIFIED
from inductor_rig.results.merging import parts_of
from inductor_rig.results.records import ACCURACY, DTYPES, MODES, PERFORMANCE, Config, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import PASS

_WORDS = {"dtype": DTYPES, "mode": MODES, "device": DEVICES, "scenario": (ACCURACY, PERFORMANCE)}
_COUNTER_RULES = {"graph_breaks": "max_new_graph_breaks", "calls_captured": "min_captured"}


def passes_in(totals: Totals, rules: Rules) -> int:
    skipped = totals.count(StatusClass.SKIPPED) if rules.count_skips else 0
    return totals.count(StatusClass.PASSED) + skipped


def floor_of(run: Run, totals: Totals, rules: Rules) -> int | None:
    """How many jobs must pass. A shard, or a budget's choice, may hold every failure that the plan may."""
    config = totals.config
    if run.plan.shard:
        whole = run.plan.shard.whole.get(config.stem, totals.total)
        floor = rules.floor(config, whole)
        return None if floor is None else max(floor - max(whole - totals.total, 0), 0)
    left_out = sum(job.config == config for job in budgeted_plan(run).left_out.jobs)
    return rules.floor(config, totals.total, left_out)


def rule_item(config: Config | None, holds: bool, summary: str) -> Item:
    return Item(Aspect.RULE, State.HELD if holds else State.FAILED, summary, config)


def speedup_items(run: Run, totals: Totals, rules: Rules) -> Iterator[Item]:
    # The geomean of a shard's few models says nothing of the whole plan's.
    if rules.min_speedup is None or not totals.config.is_timed or run.is_lone_shard:
        return
    passes = (best_attempt(outcome) for outcome in totals.outcomes if outcome.result.status == PASS)
    if any(result.details.other_programs for result in passes) and not rules.allow_unlike:
        summary = "the minimum speedup was not applied to timings that were disturbed"
        yield Item(Aspect.RULE, State.NOT_JUDGED, summary, totals.config)
        return
    speedup = totals.geomean_speedup
    found = f"{speedup:.3f}x" if speedup else "not measured"
    holds = speedup is not None and speedup >= rules.min_speedup
    yield rule_item(
        totals.config, holds, f"geomean speedup {found}; at least {rules.min_speedup:g}x is required"
    )


def idle_rule_items(run: Run, rules: Rules, baseline: Run | None, items: Sequence[Item]) -> Iterator[Item]:
    """One for each rule that was given and had nothing to judge, since silence would read as its holding."""
    if run.is_lone_shard:
        return
    aspects = {item.aspect for item in items}

    def idle(rule: str, summary: str, is_left_out: bool = False) -> Item:
        optional = (part.plan.optional_rules for part in parts_of(run) if part.plan.optional_rules)
        is_optional = any(getattr(stored, rule) == getattr(rules, rule) for stored in optional)
        return Item(Aspect.RULE, State.HELD if is_left_out or is_optional else State.NOT_JUDGED, summary)

    planned = [*run.by_config, *(job.config for job in budgeted_plan(run).left_out.jobs)]
    for selector in rules.idle_selectors(planned):
        is_left_out = rules.partial or _is_left_out(run, selector)
        yield idle("min_pass", f"the floor for {selector} fits no configuration of this run", is_left_out)
    if rules.min_speedup is not None and not any(config.is_timed for config in run.by_config):
        yield idle("min_speedup", "nothing was timed, so the minimum speedup was not applied")
    if rules.alert_threshold is not None and not rules.against and Aspect.LATENCY not in aspects:
        yield idle("alert_threshold", "nothing was timed, so the alert threshold was not applied")
    for quantity in OVERHEADS:
        if given_limit(quantity, rules) is not None and Aspect(quantity) not in aspects:
            yield idle(f"max_{quantity}", f"no {TITLES[quantity]} was compared, so its limit was not applied")
    passes = [result for result in baseline.results if result.status == PASS] if baseline else []
    for counter, rule in _COUNTER_RULES.items():
        is_recorded = any(counter in result.metrics for result in passes or run.results)
        if getattr(rules, rule) is not None and not is_recorded:
            source = "the baseline" if passes else "the run"
            yield idle(rule, f"{source} records no {counter}, so its limit was not applied")


def _is_left_out(run: Run, selector: str) -> bool:
    """Whether the user left the selector's jobs out, by naming one outside file or by an option."""
    plans = [part.plan for part in parts_of(run) if part.is_ours]
    if not plans:
        return not run.collected
    stated = {
        next((field for field, words in _WORDS.items() if word in words), "suite"): word
        for word in selector.split(".")
    }
    wanted = replace(UNSPECIFIED, **stated)
    return all(not plan.inferred and plan.left_out.has_config(wanted) for plan in plans)
