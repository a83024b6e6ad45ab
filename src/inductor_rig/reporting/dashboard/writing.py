"""Writing the site: `index.html`, and one folder beside it for everything that is fetched later."""

import base64
import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import jinja2
from markupsafe import Markup

from inductor_rig import __version__
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.latest import Acceptance
from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.files import write_atomically
from inductor_rig.reporting.dashboard.data import Json, Remarks, models_of, overview
from inductor_rig.reporting.dashboard.night_files import copy_night_files
from inductor_rig.reporting.text import one_line
from inductor_rig.results.records import Job

INDEX = "index.html"
FOLDER = "dashboard-data"

_FILES = Path(__file__).with_name("site")
_SCRIPTS = ("elements", "state", "chart", "overview", "map", "model", "nights", "main")
_GENERATOR = b'<meta name="generator" content="inductor-rig dashboard'
_MARKER = "written-by-inductor-rig.txt"


def check_site(site: Path) -> None:
    """Other files may stay beside the site, as on a Pages branch. None of them is replaced."""
    index, folder = site / INDEX, site / FOLDER
    try:
        foreign = [site] if site.exists() and not site.is_dir() else []
        foreign += [index] if index.exists() and _GENERATOR not in index.read_bytes()[:1024] else []
        foreign += (
            [folder] if folder.is_symlink() or (folder.exists() and not (folder / _MARKER).exists()) else []
        )
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.", "Give another folder as --to.") from error
    if foreign:
        raise InputError(f"{foreign[0]} exists, and is not a dashboard's.", "Give another folder as --to.")


def write_site(
    site: Path, title: str, history: History, accepted: Mapping[Job, Acceptance], remarks: Remarks
) -> Json:
    """Returns what the first page shows. An earlier site stays whole until the new one is complete."""
    try:
        site.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=site) as scratch:
            draft = Path(scratch, FOLDER)
            draft.mkdir()
            (draft / _MARKER).write_text("`inductor-rig dashboard` replaces this whole folder.\n")
            links = copy_night_files(history, draft / "nights", f"{FOLDER}/nights")
            data = overview(history, accepted, links, remarks, date.today())
            for config, described in zip(history.series, data["configs"], strict=True):
                described["file"] = f"{FOLDER}/{_write_models(draft, models_of(history, config))}"
            page = _page(one_line(title), data)
            if (site / FOLDER).exists():
                (site / FOLDER).rename(Path(scratch, "earlier"))
            shutil.move(draft, site / FOLDER)
            write_atomically(site / INDEX, page)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write the site to {site}: {error.strerror}.", "Free some space, or give another folder."
        ) from error
    return data


def _write_models(folder: Path, models: Sequence[Json]) -> str:
    """As a script, which a page may load from a folder too. The name changes with the content, for caches."""
    script = f"receive({json.dumps(models, separators=(',', ':'), allow_nan=False)});\n".encode()
    name = f"models-{hashlib.sha256(script).hexdigest()[:16]}.js"
    (folder / name).write_bytes(script)
    return name


def _page(title: str, data: Json) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join((_FILES / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return environment.get_template(INDEX).render(
        title=title,
        version=__version__,
        data=data,
        style=Markup((_FILES / "site.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
