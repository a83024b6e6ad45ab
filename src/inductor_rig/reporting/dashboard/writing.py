"""Rendering the site: its page, and a file of models for each configuration."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jinja2

from inductor_rig import __version__
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.last_night import LastNight
from inductor_rig.reporting.dashboard.data import Json, models_of, overview
from inductor_rig.reporting.dashboard.night_files import copy_night_files
from inductor_rig.reporting.dashboard.site_folder import INDEX, new_site
from inductor_rig.reporting.page.assets import inline_assets
from inductor_rig.reporting.text import one_line

_FILES = Path(__file__).with_name("site")
_SCRIPTS = ("elements", "state", "controls", "chart", "events", "overview", "map", "model", "nights", "main")
MOST_INLINE = 500_000
"""Characters. Longer lists get a file of their own, so that the page stays small."""


def write_site(
    folder: Path,
    title: str,
    history: History,
    judged: LastNight,
    notes: Sequence[str],
    with_reproducers: bool,
) -> Json:
    """Write the site, and return what its first page shows."""
    with new_site(folder) as site:
        links = copy_night_files(history, site, with_reproducers)
        data, lists = overview(history, judged, links, notes)
        for config, described in zip(history.series, data["configs"], strict=True):
            described["file"] = site.add("models-{}.js", partial(_write_script, models_of(history, config)))
        if len(json.dumps(lists)) > MOST_INLINE:
            data["listsFile"] = site.add("lists-{}.js", partial(_write_script, lists))
        else:
            data |= lists
        site.finish(_page(one_line(title), data))
    return data | lists


def _write_script(data: object, path: Path) -> None:
    """Write `data` as a script, which a page may load from a folder too."""
    path.write_text(f"receive({json.dumps(data, separators=(',', ':'), allow_nan=False)});\n")


def _page(title: str, data: Json) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = inline_assets([_FILES / "site.css", *(_FILES / f"{name}.js" for name in _SCRIPTS)])
    return environment.get_template(INDEX).render(title=title, version=__version__, data=data, **assets)
