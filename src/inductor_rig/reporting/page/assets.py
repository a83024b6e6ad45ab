"""The styles and scripts that a page holds inline."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

_THEME = Path(__file__).with_name("theme")


def inline_assets(files: Sequence[Path]) -> dict[str, str]:
    """A template's `style` and `script`, after the theme's, and the `script_hash` for its security policy."""

    def text_of(suffix: str) -> str:
        chosen = [_THEME.with_suffix(suffix), *(file for file in files if file.suffix == suffix)]
        return "\n".join(file.read_text(encoding="utf-8") for file in chosen)

    script = text_of(".js")
    return {
        "style": Markup(text_of(".css")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
