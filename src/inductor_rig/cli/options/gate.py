"""The options that name results and the rules to judge them by."""

from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.commands import (
    Arguments,
    Group,
    Option,
    grouped,
    one_of,
    positive_number,
    whole_number,
)
from inductor_rig.locations import LATEST
from inductor_rig.results.formats.config_names import DEVICES
from inductor_rig.results.records import DTYPES, MODES, Config
from inductor_rig.results.rules import Rules

if TYPE_CHECKING:
    from inductor_rig.results.runs import Run


def absolute_path(text: str) -> str:
    # Links are followed now, as `reports/latest` moves on when the next run starts.
    try:
        path = Path(text).expanduser().resolve()
        path.exists()  # Raises for a name that is too long, or in a folder that cannot be searched.
        return str(path)
    except (OSError, RuntimeError):
        raise ValueError("a path that can be reached") from None


def _run_path(text: str) -> str:
    if Path(text).absolute() == LATEST.absolute():
        from inductor_rig.workflows.run_dir import require_fresh_latest

        require_fresh_latest()
    return absolute_path(text)


def _floors(text: str) -> dict[str, int]:
    floors = {}
    for item in filter(str.strip, text.split(",")):
        selector, _, count = (part.strip() for part in item.rpartition("="))
        if not count.isdecimal() or len(count) > 9 or selector in floors:
            raise ValueError("a count, or one for each selector, as in inference=45,amp_fp16.training=42")
        floors[selector] = int(count)
    if not floors:
        raise ValueError("a count")
    return floors


def _percentage(text: str, example: str) -> float:
    try:
        if text.strip().endswith("%"):
            return positive_number(text.strip()[:-1]) / 100
    except ValueError:
        pass
    raise ValueError(f"a percentage with its sign, {example}")


def _alert_threshold(text: str) -> float:
    example = "100% or more: 110% alerts on more than 10% slower, 200% on more than twice as slow"
    if (ratio := _percentage(text, example)) < 1:
        raise ValueError(example)
    return ratio


def _limit(text: str) -> float:
    example = "from 100% to below 10000%: 115% allows a rise of 15%"
    if not 1 <= (ratio := _percentage(text, example)) < 100:
        raise ValueError(f"a percentage {example}")
    return ratio


RUN = Option(
    "run",
    f"A run, a folder tree of harness CSVs, or one file. Repeat it to merge shards. Default: {LATEST}.",
    _run_path,
    repeatable=True,
)
HISTORY = Option(
    "history", "The earlier runs to compare with: a folder of runs, or a data.js.", absolute_path
)
SERIES = Option("series", "Which series to use, if the data.js has several.")
SINCE = Option("since", "Leave out the history before this run, as after an intended slowdown.")
ALLOW_UNLIKE = Option(
    "allow_unlike", "Compare timings even if the batch size or the hardware differs.", switch=True
)
GATE_OPTIONS = grouped(
    Group.GATES,
    Option(
        "min_pass",
        "How many models must pass in each configuration, as in 45 or inference=45,training=42.",
        _floors,
    ),
    Option("count_skips", "Count skipped models as passes.", switch=True),
    Option("min_speedup", "The geomean speedup that each performance configuration needs.", positive_number),
    Option("baseline", "Judge each model against this run, folder or expected table.", absolute_path),
    HISTORY,
    SERIES,
    SINCE,
    Option(
        "alert_threshold",
        "Fail if a latency exceeds this percentage of the last good run's or the base's, as in 110%.",
        _alert_threshold,
    ),
    Option(
        "max_new_graph_breaks",
        "How many more graph breaks than in the baseline a model may have.",
        whole_number(0),
    ),
    Option(
        "min_captured",
        "Fail if a model captures less than this percentage of the baseline's captured calls, as in 95%.",
        lambda text: _percentage(text, "as in 95%"),
    ),
    Option(
        "max_compile_time",
        "Fail if a model's compile time exceeds this percentage of its earlier one, as in 115%.",
        _limit,
    ),
    Option(
        "max_memory",
        "Fail if a model's peak memory exceeds this percentage of its earlier one, as in 105%.",
        _limit,
    ),
    ALLOW_UNLIKE,
    Option(
        "partial",
        "Allow the run to lack models and configurations of the baseline or the history.",
        switch=True,
    ),
)

_UNSPECIFIED = "of outside files whose names do not say."
CONFIG_OPTIONS = grouped(
    Group.LABELS,
    Option("suite", f"The suite {_UNSPECIFIED}"),
    Option("dtype", f"The dtype {_UNSPECIFIED}", one_of("dtype", *DTYPES, "amp")),
    Option("mode", f"The mode {_UNSPECIFIED}", one_of("mode", *MODES)),
    Option("device", f"The device {_UNSPECIFIED}", one_of("device", *DEVICES)),
    Option("variant", f"The variant, such as no_cudagraphs, {_UNSPECIFIED}"),
)
"""For the tasks that read results. The running tasks have a `--suite` of their own."""


def rules_from(arguments: Arguments) -> Rules:
    """Only what was given; lay it over a plan's rules with `Rules.overridden_by`."""
    given = {each.name: getattr(arguments, each.name, None) for each in fields(Rules)}
    return Rules(**{name: value for name, value in given.items() if value is not None})


def defaults_from(arguments: Arguments) -> Config:
    """What `CONFIG_OPTIONS` say."""
    return Config(stack="", scenario="", **{o.name: getattr(arguments, o.name) or "" for o in CONFIG_OPTIONS})


def label_notes(arguments: Arguments, paths: Iterable[Path]) -> list[str]:
    """A note for each of `CONFIG_OPTIONS` that had no effect on the results at `paths`."""
    from inductor_rig.results.labels import unused_labels

    return [
        f"--{name} {value} had no effect: it selects nothing, "
        f"and only labels outside files that do not state their {name}."
        for name, value in unused_labels(defaults_from(arguments), paths).items()
    ]


def run_paths(arguments: Arguments) -> list[Path]:
    from inductor_rig.workflows.run_dir import require_fresh_latest

    if not arguments.run:
        require_fresh_latest()
    return [Path(each) for each in arguments.run] or [LATEST]


def reference_paths(run: "Run", arguments: Arguments) -> list[Path]:
    """The baselines and histories that `run` is judged against."""
    from inductor_rig.results.merging import planned_rules

    used = [stored.overridden_by(rules_from(arguments)) for stored, _ in planned_rules(run)]
    return [Path(path) for rules in used for path in (rules.baseline, rules.history) if path]


def run_from(arguments: Arguments, judged: bool = False) -> "Run":
    """The run that `RUN` and `CONFIG_OPTIONS` name. If it is `judged`, they label its references too."""
    from inductor_rig.results.load import open_run
    from inductor_rig.results.variants import with_legend

    run = with_legend(open_run(run_paths(arguments), defaults_from(arguments)))
    notes = label_notes(
        arguments, [*run_paths(arguments), *(reference_paths(run, arguments) if judged else ())]
    )
    return replace(run, notes=(*run.notes, *notes)) if notes else run
