from pathlib import Path

from inductor_rig.files import write_atomically


def test_a_replaced_file_keeps_its_permissions():
    write_atomically(path := Path("data.js"), "old")
    path.chmod(0o664)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o664)
