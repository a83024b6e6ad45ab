"""The tables that `accept` keeps: one for each configuration, a row for each model, made to be diffed."""

import csv
import io
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text
from inductor_rig.results.formats.accepted_columns import OPTIONAL_COLUMNS
from inductor_rig.results.formats.config_names import (
    config_comment,
    plan_comment,
    plan_in_comments,
    stack_comment,
)
from inductor_rig.results.formats.csv_columns import Row, named_rows
from inductor_rig.results.formats.tolerant_csv import CsvTable, guarded
from inductor_rig.results.records import Config
from inductor_rig.results.variants import without_file

_FIRST_COLUMNS = ("name", "status", "graph_breaks", "calls_captured")
_LAST_COLUMNS = ("reason", "link", "expires")


@dataclass(frozen=True)
class ExpectedTable:
    path: Path
    config: Config
    rows: dict[str, Row] = field(default_factory=dict)
    comments: dict[str, list[str]] = field(default_factory=dict)
    """By the model that they stand above; under the empty name, those at the end."""
    plan: str = ""
    """The plan whose runs are expected to have this configuration."""
    stack: str = ""
    """The one stack that it is for. Empty for a shared table, which judges every stack without its own."""

    def under_own_name(self) -> "ExpectedTable":
        return replace(self, path=table_path(self.path.parent, self.config))

    def text(self, only: Collection[str] | None = None) -> str:
        """The file's content, or that with `only` some models' rows."""
        rows = self.rows.values()
        filled = (name for name in OPTIONAL_COLUMNS if any(row.get(name) for row in rows))
        users_own = (name for row in rows for name in row if name and name not in OPTIONAL_COLUMNS)
        columns = dict.fromkeys([*_FIRST_COLUMNS, *filled, *_LAST_COLUMNS, *users_own])
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        text.write(config_comment(self.config) + "\n")
        text.write(plan_comment(self.plan) + "\n" if self.plan else "")
        text.write(stack_comment(self.stack) + "\n" if self.stack else "")
        writer.writerow(columns)
        for model in sorted(self.rows if only is None else self.rows.keys() & only):
            text.writelines(f"{comment}\n" for comment in self.comments.get(model, ()))
            writer.writerow(guarded(self.rows[model].get(name, "")) for name in columns)
        text.writelines(f"{comment}\n" for comment in self.comments.get("", ()))
        return text.getvalue()


def table_path(folder: Path, config: Config) -> Path:
    return folder / f"{quote(config.stem, safe='+')}.csv"


def stack_folder(folder: Path, stack: str) -> Path:
    """Where a stack's own tables are; for no stack, the shared ones."""
    return folder / f"stack-{quote(stack, safe='+')}" if stack else folder


def is_cut_short(path: Path) -> bool:
    """Whether a table ends in the middle of a row, which may have lost its figures or its expiry."""
    text = read_text(path, limits.CSV)
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    return bool(lines) and not text.endswith("\n") and lines[-1].count(",") < lines[0].count(",")


def open_table(folder: Path, config: Config, stack: str = "") -> ExpectedTable:
    """The shared table for `config`, or that stack's own; or an empty one.

    Its name may lack the backend's file.
    """
    folder = stack_folder(folder, stack)
    plain = replace(config, variant=without_file(config.variant))
    paths = [table_path(folder, config), table_path(folder, plain)]
    table = ExpectedTable(next((path for path in paths if path.exists()), paths[0]), config, stack=stack)
    if not table.path.exists():
        return table
    sheet = CsvTable(table.path)
    table = replace(table, plan=plan_in_comments(text for _, text in sheet.comments))
    ours = (config_comment(config), config_comment(plain), plan_comment(table.plan), stack_comment(stack))
    comments = deque((line, text) for line, text in sheet.comments if text not in ours)
    for line, row in named_rows(sheet, config.scenario):
        if "dev" in row or not (row.get("name") and row.get("status")):
            raise InputError(
                f"{table.path}, line {line}: this is not a row that `accept` wrote.",
                "Give it a name and a status, or choose another folder with --baseline.",
            )
        if table.rows.setdefault(row["name"], row) is not row:
            raise sheet.error(line, f"{row['name']} has a second row", "Remove one.")
        above = table.comments[row["name"]] = []
        while comments and comments[0][0] < line:
            above.append(comments.popleft()[1])
    table.comments[""] = [text for _, text in comments]
    return table
