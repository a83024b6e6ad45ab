"""The trees that are built or only checked out, and the patches to them."""

import shutil
from pathlib import Path

import pytest

from inductor_rig.errors import InputError, StackError
from inductor_rig.locations import home
from inductor_rig.stacks.provision import provide, reopen
from support.packages import (
    Repository,
    evaluate,
    locked,
    make_wheel,
    patch,
    project,
)
from support.source_builds import INIT, built, triton_from, triton_project


def test_a_patch_that_does_not_apply_stops_the_build(triton, builds):
    Path("fix.patch").write_text(patch(INIT, "not there", "new"))
    with pytest.raises(StackError, match=r"triton: the patch .*fix\.patch does not apply"):
        built(locked(triton_from(triton), "triton.patches=fix.patch"))
    assert builds() == []
    with pytest.raises(InputError, match="No patch matches"):
        locked(triton_from(triton), "triton.patches=triton:absent/*.patch")


def test_a_patch_saved_on_windows_applies(triton):
    Path("fix.patch").write_text(
        patch(INIT, "__version__ = 'source'", "__version__ = 'fixed'"), newline="\r\n"
    )
    assert built(locked(triton_from(triton), "triton.patches=fix.patch")) == "fixed"


def test_a_working_tree_is_built_as_it_stands_and_left_alone(triton, builds):
    text = f'[components.triton]\npath = "{triton}"'
    triton.commit(triton_project(on_build="Path('by-product').touch()") | {".gitignore": "build/"})
    triton.write({INIT: "__version__ = 'edited'"})
    with provide(locked(text), print) as environment:
        assert evaluate(environment, "triton") == "edited"
    assert environment.record.commits == {"triton": triton.git("rev-parse", "HEAD") + "-dirty"}
    assert triton.git("status", "--porcelain") == f"M {INIT}"
    triton.write({"build/ignored.o": ""})
    assert locked(text).digest == environment.record.digest
    triton.write({"untracked.py": ""})
    assert locked(text).digest != environment.record.digest
    shutil.rmtree(home())
    with pytest.raises(InputError, match="has changed"):
        reopen(environment.record, print).__enter__()


@pytest.mark.parametrize("folder", ["../shared", "ignored"])
def test_what_a_working_tree_links_to_is_hashed_and_built(links, tmp_path, folder):
    tree = Repository(tmp_path / "widget")
    on_build = "Path('widget.py').write_text(Path('file').read_text() + Path('folder/b').read_text())"
    on_build += "; assert Path('inner').is_symlink() and Path('folder/empty').is_dir()"
    files = project("widget", "1", {"widget.py": ""}, on_build=on_build) | {".gitignore": "ignored/"}
    tree.write(files | {f"{folder}/a": "__version__ = ", f"{folder}/b": "'first'"})
    for name, target in (("file", f"{folder}/a"), ("folder", folder), ("inner", "widget.py")):
        (tree.path / name).symlink_to(target)
    (tree.path / folder / "empty").mkdir()
    tree.commit()
    for version in ("first", "second"):
        tree.write({f"{folder}/b": repr(version)})
        with provide(locked(f'[components.widget]\npath = "{tree}"'), print) as environment:
            assert evaluate(environment, "widget") == version


def test_other_components_are_built_or_only_checked_out(builds, tmp_path):
    plain, bench = Repository(tmp_path / "plain"), Repository(tmp_path / "bench")
    plain.commit(project("plain-project", "1", {"plain.py": "__version__ = 'plain'"}))
    bench.commit({"run.py": "", "pyproject.toml": "[tool.ruff]"})
    text = f'[components.plain]\nrepo = "{plain}"\n[components.bench]\nrepo = "{bench}"'
    with provide(locked(text), print) as environment:
        assert evaluate(environment, "plain") == "plain"
        assert (environment.checkouts["bench"] / "run.py").exists()
        assert (environment.checkouts["plain"] / "plain.py").exists()
    make_wheel(tmp_path / "links", "bench", "1")
    assert locked(text, "packages=bench").packages == {"bench": "1"}
    assert not locked(text, "plain.install=false").components["plain"].install
    with pytest.raises(InputError, match=r"triton has no setup\.py"):
        locked(triton_from(bench))
