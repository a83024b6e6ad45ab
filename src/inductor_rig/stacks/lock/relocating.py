"""A stored stack whose wheels, patches and scripts lie elsewhere now. It keeps its digest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inductor_rig.results.moved_paths import Place, moved_text, with_texts
from inductor_rig.results.runs import StackRecord

_WITH_PATHS = ("wheel", "path", "patches", "post_install", "post_install_inputs")


def relocated(record: StackRecord, place: Place) -> StackRecord:
    """The record with the paths of its lock moved. The lock remembers each text as it was."""
    if "components" not in record.source:
        return record
    relocation = record.source.get("relocation", {})
    originals = dict(relocation.get("originals", {}))

    def moved(text: str) -> str:
        new = moved_text(text, place)
        if new != text:
            originals[new] = originals.get(text, text)
        return new

    def with_moved_components(table: Mapping[str, Any]) -> dict[str, Any]:
        components = {
            name: {
                key: with_texts(value, moved) if key in _WITH_PATHS else value for key, value in own.items()
            }
            for name, own in table.get("components", {}).items()
        }
        return {**table, "components": components}

    lock = with_moved_components(record.source)
    if "request" in lock:
        lock["request"] = with_moved_components(lock["request"])
    if "env" in lock:
        lock["env"] = with_texts(lock["env"], moved)
    if not originals:
        return record
    return replace(record, source={**lock, "relocation": {**relocation, "originals": originals}})
