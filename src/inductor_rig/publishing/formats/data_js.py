"""Adding entries to the text of a `data.js`, with nothing that is in it lost or changed."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.publishing.formats.data_js_entries import Entry, completed, js_number
from inductor_rig.reporting.text import joined
from inductor_rig.results.formats.data_js import PREFIX, STAMP, parse_document
from inductor_rig.results.formats.json_documents import expecting
from inductor_rig.results.records import PERFORMANCE, Config

FILE_NAME = "data.js"
USUAL_PATH = f"dev/bench/{FILE_NAME}"
DEFAULT_SERIES = "Benchmark"

# In indented JSON a string ends in a quote, so only a number can end a line like this.
_PYTHON_FLOAT = re.compile(r"(?<= )-?\d+(\.0|(\.\d+)?e[+-]\d+)(?=,?\n)")


@dataclass(frozen=True)
class Addition:
    entries: Sequence[Entry]
    name: str | None = None
    repo_url: str = ""
    keep: int | None = None
    """How many of a series' latest entries stay. None keeps all."""


@dataclass(frozen=True)
class Amendment:
    text: str | None
    """None where the history already has everything."""
    notes: tuple[str, ...]


def amend(text: str | None, path: Path, addition: Addition) -> Amendment:
    """`text` is None where there is no file yet. One that does not parse is an error, never a new start."""
    fresh: dict[str, Any] = {"lastUpdate": 0, "repoUrl": addition.repo_url, "entries": {}}
    document = fresh if text is None else parse_document(text, path)
    by_title = document["entries"]
    notes, changed = [], False
    with expecting("github-action-benchmark", path):
        for entry in addition.entries:
            title = _title(entry, addition, by_title)
            before = by_title.get(title, [])
            _check_fit(entry, before, title)
            after, note = _with_entry(before, entry)
            notes.append(f"{title}: {note}")
            if after != before:
                by_title[title], changed = after[-addition.keep :] if addition.keep else after, True
    document["lastUpdate"] = int(time.time() * 1000)
    return Amendment(_spelled(document) if changed else None, tuple(notes))


def _spelled(document: Mapping[str, Any]) -> str:
    """As the action writes it, so that a diff shows only what was added."""
    text = json.dumps(document, indent=2, ensure_ascii=False)
    text = _PYTHON_FLOAT.sub(lambda found: js_number(float(found[0])), text)
    # Half of a surrogate pair, from a message that was cut short, can only be written as an escape.
    return PREFIX + text.encode(errors="backslashreplace").decode()


def _config(entry: Entry) -> Config:
    return Config(**entry[STAMP]["config"])


def _title(entry: Entry, addition: Addition, by_title: Mapping[str, Sequence[Entry]]) -> str:
    """A series holds one configuration. The plain name goes to the first that is published alone."""
    config = _config(entry)
    plain = addition.name or config.suite or DEFAULT_SERIES
    suite = config.suite if addition.name else ""
    scenario = "" if config.scenario == PERFORMANCE else config.scenario
    full = joined(" ", plain, suite, config.dtype, config.mode, config.device, config.variant, scenario)
    full = joined(" ", full, config.stack)
    if full in by_title:
        return full
    owner = next((_config(each) for each in reversed(by_title.get(plain, ())) if STAMP in each), None)
    rivals = [each for each in map(_config, addition.entries) if addition.name or each.suite == config.suite]
    if owner:
        return plain if [each for each in rivals if _continues(each, owner)] == [config] else full
    # Unless it is asked for, the suite's own name is kept for its timings.
    timed = [each for each in rivals if each.scenario == PERFORMANCE]
    return plain if (timed or (rivals if addition.name else [])) == [config] else full


def _continues(ours: Config, theirs: Config) -> bool:
    """Outside files leave some fields unsaid."""
    pairs = ((getattr(ours, name), getattr(theirs, name)) for name in ("suite", "dtype", "mode", "device"))
    same_kind = (ours.stack, ours.scenario, ours.variant) == (theirs.stack, theirs.scenario, theirs.variant)
    return same_kind and all(one == other or not one or not other for one, other in pairs)


def _check_fit(entry: Entry, series: Sequence[Entry], title: str) -> None:
    last = next((each for each in reversed(series) if each["benches"]), None)
    if last and entry["benches"] and (clash := next(_clashes(last, entry), None)):
        raise InputError(f"The series {title!r} {clash}.", "Start another series with --name.")


def _clashes(last: Entry, entry: Entry) -> Iterator[str]:
    """A chart has one axis, and the action one direction for a whole series."""
    if last["tool"] != entry["tool"]:
        yield f"is of the kind {last['tool']}, and this run is {entry['tool']}"
    units = {bench["name"]: bench["unit"] for bench in last["benches"]}
    for bench in entry["benches"]:
        if (unit := units.get(bench["name"], bench["unit"])) != bench["unit"]:
            yield f"has {bench['name']} in {unit}, and this run has it in {bench['unit']}"


def _with_entry(series: Sequence[Entry], entry: Entry) -> tuple[list[Entry], str]:
    commit = entry["commit"]["id"][:12]
    for at, earlier in reversed(list(enumerate(series))):
        if _is_rerun(earlier, entry):
            merged = completed(earlier, entry)
            note = (
                f"already has {commit}, and keeps those results"
                if merged == earlier
                else f"added to {commit}"
            )
            return [*series[:at], merged, *series[at + 1 :]], note
    # Runs that overlap may be published out of order.
    at = len(series)
    while at and series[at - 1].get(STAMP, {}).get("started", 0) > entry[STAMP]["started"]:
        at -= 1
    # Charts go by position and gates by date, and the two must agree.
    date = max(entry["date"], int(series[at - 1]["date"]) + 1) if at else entry["date"]
    note = f"added {commit}" if series else f"new series, starting at {commit}"
    return [*series[:at], entry | {"date": date}, *series[at:]], note


def _is_rerun(earlier: Entry, entry: Entry) -> bool:
    digests = {earlier.get(STAMP, {}).get("digest", ""), entry[STAMP]["digest"]} - {""}
    return earlier["commit"]["id"] == entry["commit"]["id"] and len(digests) < 2
