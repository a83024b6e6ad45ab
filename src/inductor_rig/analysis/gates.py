"""Judging a run by its rules."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from inductor_rig.analysis.tallies import Tally, tally
from inductor_rig.errors import ExitCode
from inductor_rig.results.records import PERFORMANCE, Config, Standing
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run


@dataclass(frozen=True)
class Check:
    """One rule applied to one configuration, or to the whole run."""

    config: Config | None
    message: str
    exit_code: ExitCode


@dataclass(frozen=True)
class Judgement:
    run: Run
    tallies: tuple[Tally, ...]
    checks: tuple[Check, ...]

    @property
    def exit_code(self) -> ExitCode:
        return max((check.exit_code for check in self.checks), default=ExitCode.OK)

    @property
    def verdict(self) -> str:
        return {ExitCode.OK: "passed", ExitCode.GATE_FAILED: "failed"}.get(self.exit_code, "incomplete")

    def as_json(self) -> dict[str, Any]:
        return {
            "run": str(self.run.path),
            "verdict": self.verdict,
            "configs": [each.as_json() for each in self.tallies],
            "checks": [asdict(check) for check in self.checks],
        }


def judge(run: Run, rules: Rules) -> Judgement:
    tallies = tally(run)
    return Judgement(run, tallies, tuple(check for each in tallies for check in _checks(each, rules)))


def _checks(totals: Tally, rules: Rules) -> Iterator[Check]:
    def gate(holds: bool, message: str) -> Check:
        return Check(totals.config, message, ExitCode.OK if holds else ExitCode.GATE_FAILED)

    if missing := totals.count(Standing.MISSING):
        yield Check(totals.config, f"{missing} of {totals.total} jobs have no verdict", ExitCode.INCOMPLETE)
    passed = totals.count(Standing.PASSED) + rules.count_skips * totals.count(Standing.SKIPPED)
    if (floor := rules.floor(totals.config)) is None:
        yield gate(passed == totals.total, f"{passed} of {totals.total} passed; all must")
    else:
        yield gate(passed >= floor, f"{passed} of {totals.total} passed; at least {floor} must")
    if rules.min_speedup is not None and totals.config.scenario == PERFORMANCE:
        speedup = totals.geomean_speedup
        found = f"{speedup:.3f}x" if speedup else "not measured"
        holds = speedup is not None and speedup >= rules.min_speedup
        yield gate(holds, f"geomean speedup {found}; at least {rules.min_speedup:g}x is required")
