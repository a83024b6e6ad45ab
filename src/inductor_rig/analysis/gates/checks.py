"""The items of a run as the few lines that the gates show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from inductor_rig.analysis.gates.items import Item, State
from inductor_rig.analysis.measures import TITLES, Change
from inductor_rig.errors import ExitCode, first_few
from inductor_rig.results.records import Config, file_of

NAMES_SHOWN = 8
_TESTS_SHOWN = 3


@dataclass(frozen=True)
class Check:
    """One line of the gates, about one configuration or the whole run."""

    config: Config | None
    message: str
    exit_code: ExitCode


def checks_of(items: Iterable[Item], changes: Sequence[Change]) -> Iterator[Check]:
    """Items that share a summary share a line, which names their models."""
    names: defaultdict[tuple[Config | None, State, str], list[str]] = defaultdict(list)
    for item in items:
        if item.summary:
            own = names[item.config, item.state, item.summary]
            if item.model:
                own.append(f"{item.model} {item.detail}".strip())
    for (config, state, summary), models in names.items():
        summary = summary.removesuffix(".")
        yield Check(config, f"{summary}: {listed(models)}" if models else summary, state.exit_code)
    compared = Counter((change.config, change.measure.quantity) for change in changes)
    worse = {(change.config, change.measure.quantity) for change in changes if change.is_worse}
    for (config, quantity), count in compared.items():
        if (config, quantity) in worse:
            continue
        if quantity == "latency":
            yield Check(config, f"none of {count} timings is slower", ExitCode.OK)
        else:
            yield Check(
                config, f"{TITLES[quantity]} is within its limit for all {count} compared", ExitCode.OK
            )


def listed(names: Sequence[str], most: int = NAMES_SHOWN) -> str:
    """The first few names, and how many more there are. Of tests, whose names are long, it has fewer."""
    if names and file_of(names[0]):
        most = min(most, _TESTS_SHOWN)
    return first_few(names, most)
