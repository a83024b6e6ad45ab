"""Opening what an earlier release stored."""

import shutil


def copy_project(stored, folder):
    """Make a copy in `folder`, which its paths then name."""
    shutil.copytree(stored, folder, dirs_exist_ok=True)
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace('"/project', f'"{folder}'))


def lost(stored, read, place=""):
    """The places in `stored` that `read` lacks or has changed. It may have more."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return [gap for key in stored for gap in lost(stored[key], read.get(key, ...), f"{place}/{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [gap for pair in zip(stored, read, strict=True) for gap in lost(*pair, f"{place}[]")]
    return [] if stored == read else [place]
