from pathlib import Path

import pytest

from inductor_rig.files import read_text, write_atomically


def test_a_replaced_file_keeps_its_permissions():
    write_atomically(path := Path("data.js"), "old")
    path.chmod(0o664)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o664)


@pytest.mark.parametrize("text", ["numpy # é\n", "name,status,reason\nA,OOM,5 µs → ✅\n", "RUN: A\n± 2 °C\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_short_text_is_read_in_every_encoding_that_can_spell_it(text, encoding):
    data = text.encode(encoding, errors="ignore")
    Path("in.txt").write_bytes(data)
    assert read_text(Path("in.txt"), 1000) == data.decode(encoding)


@pytest.mark.parametrize("character", "→€™\u200b\u2212模")
def test_utf_8_is_never_taken_for_another_encoding(character):
    Path("in.txt").write_text(text := f"name,status\nB{character},pass\n", encoding="utf-8")
    assert read_text(Path("in.txt"), 1000) == text


def test_an_accent_far_into_a_file_tells_its_encoding():
    Path("in.txt").write_text(text := "name,status\n" * 30_000 + "café,pass\n", encoding="cp1252")
    assert read_text(Path("in.txt"), 1_000_000) == text
