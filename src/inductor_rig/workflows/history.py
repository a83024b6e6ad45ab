"""Choosing and reading the runs of a history."""

from collections.abc import Iterable, Iterator, Sequence

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.histories import PastRun
from inductor_rig.results.merging import gaps_in
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import legend

HISTORY_REMEDY = "Give a folder with one folder or file for each run, or a data.js."


def unreadable(note: str) -> InputError:
    return InputError(f"No run of the history can be read. {note}", HISTORY_REMEDY)


def runs_since(history: Sequence[PastRun], name: str | None) -> Sequence[PastRun]:
    """The runs from the one called `name`, or whose name begins so, as with a short commit id."""
    if name is None:
        return history
    names = [past.name for past in history]
    first = name if name in names else next((known for known in names if known.startswith(name)), None)
    if first is None:
        raise unknown("run of the history", name, names)
    return history[names.index(first) :]


def readable(history: Iterable[PastRun], notes: list[str]) -> Iterator[Run]:
    """The nights, for a reader that decides nothing: one that is damaged is only noted."""
    for past in history:
        try:
            run = past.read()
        except InputError as error:
            notes.append(left_out(past, error))
            continue
        if counts_in_history(run):
            notes += [f"in {past.name}: {gap}" for gap in gaps_in(run)[:1]] or notes_on(run, past.name)
            notes += [note for note in legend(run.plan.jobs) if note not in notes]
            yield run


def left_out(past: PastRun, error: InputError) -> str:
    return f"{past.name} is left out of the history: {error.cause}"


def counts_in_history(run: Run) -> bool:
    """Whether it is neither an experiment nor an expected table, which may share the nights' folder."""
    return not run.plan.purpose.is_experiment and not run.is_table


def notes_on(run: Run, name: str) -> list[str]:
    """The first of the notes on how it was read."""
    more = f" ({len(run.notes) - 1} more; `summary` lists them)" if len(run.notes) > 1 else ""
    return [f"in {name}: {note}{more}" for note in run.notes[:1]]
