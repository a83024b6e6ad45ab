"""Searches among a package's versions. Real uv, git and indexes, tiny wheels, simulated jobs."""

from pathlib import Path

import pytest

from inductor_rig.locations import home
from support.packages import Repository, make_wheel, patch, publish, serve, stack_file, torch_files

BROKEN = "BREAKS = ['First']\n"
SOUND = "BREAKS = []\n"


@pytest.fixture
def world(quick_world):
    make_wheel("links", "gadget", "1", {"gadget.py": SOUND})
    stack_file("""
        packages = ["gadget"]
        [components.torch]
        version = "2.13.0"
        [components.widget]
        version = "1.0"
        """)
    return quick_world


def release(version, is_bad, requires=()):
    return make_wheel("links", "widget", version, {"widget.py": BROKEN if is_bad else SOUND}, requires)


def search(world, good, bad, *more, component="widget"):
    ends = ("--component", component, "--good", good, "--bad", bad)
    return ("bisect", *ends, *world.options, "--models", "First", *more)


def test_among_16_versions_one_does_not_install_and_8_environments_are_enough(world):
    for minor in range(16):
        release(f"1.{minor}", is_bad=minor >= 11, requires=["never-published"] * (minor == 7))

    done = world.run(*search(world, "1.0", "1.15"))

    assert done.returncode == 0, done.stderr
    assert "The first bad version of widget is 1.11. The last good is 1.10." in done.stdout
    assert "Skipped 1.7" in done.stdout
    assert len(list(Path("reports").glob("*/steps/*"))) <= 8


@pytest.mark.parametrize("fault", ["not a zip", "damaged", "listed but gone"])
def test_a_version_beside_the_culprit_that_does_not_install_is_named(world, monkeypatch, fault):
    for minor in range(4):
        release(f"1.{minor}", is_bad=minor >= 2)
    wheel = release("1.1", is_bad=False)
    if fault == "not a zip":
        wheel.write_text("<html>Sorry</html>")
    elif fault == "damaged":
        wheel.write_bytes(wheel.read_bytes().replace(b"/RECORD", b"/RECORx"))
    publish("index", wheel)
    if fault == "listed but gone":
        Path("index/widget", wheel.name).unlink()

    with serve("index") as (url, _):
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", "none")
        code, answer = world.answer(*search(world, "1.0", "1.3"))

    assert (code, answer["last_good"], answer["culprit"]) == (0, "1.0", "1.2")
    assert answer["findings"][0]["step"]["untested"] == ["1.1"]


def test_each_nightly_of_torch_gets_its_own_triton_and_the_commits_are_given(world, monkeypatch, tmp_path):
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "pypi").as_uri())
    monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", (tmp_path / "pytorch").as_uri())
    Path("pypi").mkdir()
    make_wheel("links", "widget", "1.0", {"widget.py": "from triton import BREAKS"})
    for day in range(1, 6):
        triton = f"3.5.0+git{day}abcdef"
        wheels = [
            make_wheel("new", "pytorch-triton", triton, {"triton/__init__.py": (SOUND, BROKEN)[day >= 3]})
        ]
        for version in (f"2.14.0.dev2026010{day}+cpu", f"2.14.0.dev2026010{day}+cu130"):
            files = torch_files(version, commit=str(day) * 40)
            wheels.append(make_wheel("new", "torch", version, files, [f"pytorch-triton=={triton}"]))
        publish("pytorch/nightly/cpu", *wheels)

    code, answer = world.answer(
        *search(world, "2.13.0", "2.14.0.dev20260105", "--dry-run", component="torch")
    )
    assert code == 0

    code, answer = world.answer(*search(world, "2.14.0.dev20260101", "2.14.0.dev20260105", component="torch"))

    assert (code, answer["last_good"]) == (0, "2.14.0.dev20260102+cpu")
    assert (answer["culprit"], answer["commits"]) == ("2.14.0.dev20260103+cpu", ["2" * 40, "3" * 40])
    assert answer["findings"][0]["step"]["packages"] == ["pytorch-triton 3.5.0+git2abcdef → 3.5.0+git3abcdef"]


def test_two_runs_lead_to_the_version_unless_a_patch_came_with_it(world):
    for minor in range(4):
        release(f"1.{minor}", is_bad=minor >= 2)
    Path("fix.patch").write_text(patch("widget.py", SOUND.strip(), BROKEN.strip()))
    runs = {"good": ["version=1.0"], "bad": ["version=1.3"], "patched": ["version=1.1", "patches=fix.patch"]}
    for name, settings in runs.items():
        overrides = (f"--set=widget.{setting}" for setting in settings)
        world.run("accuracy", *world.options, "--models", "First", *overrides, "--out", name)

    code, answer = world.answer("bisect", "--good", "good", "--bad", "bad")
    assert (code, answer["component"], answer["culprit"]) == (0, "widget", "1.2")

    code, answer = world.answer("bisect", "--good", "good", "--bad", "patched")
    assert (code, answer["component"], answer["culprit"]) == (5, "widget", None)
    assert "other patches" in answer["findings"][0]["reason"]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [("1.1", "1.0", "not a later version"), ("1.0", "main", "one is a version and one is not")],
)
def test_ends_that_make_no_range_are_refused(world, good, bad, message):
    release("1.0", is_bad=False), release("1.1", is_bad=True)
    done = world.run(*search(world, good, bad))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not list((home() / "envs").glob("*/venv"))


class Torch(Repository):
    """A repository with torch's layout. `torch/_C.py` stands for the compiled code of each wheel."""

    def __init__(self):
        super().__init__(Path("pytorch").resolve())
        make_wheel("links", "widget", "1.0", {"widget.py": "from torch.lowering import BREAKS"})
        self.commit({"torch/lowering.py": "from torch._C import BREAKS\n", "torch/csrc/ops.cpp": SOUND})

    def idle(self):
        count = self.git("rev-list", "--count", "HEAD")
        self.commit({"torch/other.py": f"# {count}\n", "torch/unshipped/script.py": f"# {count}\n"})

    def nightly(self, day):
        """Publish a wheel as PyTorch does, from a commit of the branch `nightly` that copies `main`."""
        subject = f"2026-01-0{day} nightly release ({self.git('rev-parse', 'main')})"
        commit = self.git("commit-tree", "main^{tree}", "-m", subject)
        self.git("tag", f"nightly-{day}", commit)
        version = f"2.14.0.dev2026010{day}+cpu"
        files = {f"torch/{file.name}": file.read_text() for file in self.path.glob("torch/*.py")}
        files["torch/_C.py"] = (self.path / "torch/csrc/ops.cpp").read_text()
        make_wheel("links", "torch", version, files | torch_files(version, commit))
        return version.removesuffix("+cpu")


def test_with_a_repository_the_search_goes_on_to_the_commit_with_no_build(world):
    torch = Torch()
    torch.idle()
    good = torch.nightly(1)
    torch.idle()
    torch.commit({"torch/csrc/ops.cpp": f"{SOUND}# Faster\n"})
    culprit = torch.commit(
        {"torch/lowering.py": "from torch.fused import BREAKS\n", "torch/fused.py": BROKEN}, "Fuse"
    )
    torch.idle()

    done = world.run(*search(world, good, torch.nightly(2), "--repo", "pytorch", component="torch"))

    assert (done.returncode, world.builds()) == (0, []), done.stderr
    assert f"The commit is torch {culprit}: Fuse" in done.stdout


def test_commits_that_need_newer_compiled_code_are_searched_on_the_bad_wheel(world):
    torch = Torch()
    good = torch.nightly(1)
    torch.commit(
        {"torch/lowering.py": "from torch._C import NEW, BREAKS\n", "torch/csrc/ops.cpp": f"NEW = {SOUND}"}
    )
    for _ in range(6):
        torch.idle()
    culprit = torch.commit({"torch/lowering.py": f"from torch._C import NEW\n{BROKEN}"})

    _, answer = world.answer(*search(world, good, torch.nightly(2), "--repo", "pytorch", component="torch"))

    assert answer["commit"] == culprit
    assert len(list(Path(answer["search"]).glob("patches/*"))) <= 8


def test_the_answer_names_the_stacks_own_patch_and_a_clone_that_is_out_of_date(world):
    torch = Torch()
    good = torch.nightly(1)
    torch.git("clone", ".", "../stale")
    torch.commit({"torch/csrc/ops.cpp": BROKEN})
    Path("ours.patch").write_text("--- /dev/null\n+++ b/torch/ours.py\n@@ -0,0 +1 @@\n+A = 1\n")
    options = ("--repo", "stale", "--set", "torch.patches=ours.patch")

    done = world.run(*search(world, good, torch.nightly(2), *options, component="torch"))

    assert "only with the stack's own torch patches: ours.patch" in done.stdout, done.stderr
    assert "lacks the wheels' commits" in done.stdout
    assert f"..{torch.git('rev-parse', 'nightly-2')}" in done.stdout


@pytest.mark.parametrize("has_decoy", [False, True])
def test_a_fault_in_compiled_code_is_not_blamed_on_a_python_commit(world, has_decoy):
    torch = Torch()
    good = torch.nightly(1)
    if has_decoy:
        # This Python is wrong only beside older compiled code.
        needs_new_code = "from torch import _C\nBREAKS = _C.BREAKS if hasattr(_C, 'NEW') else ['First']\n"
        torch.commit({"torch/lowering.py": needs_new_code, "torch/csrc/ops.cpp": f"{SOUND}NEW = 1\n"})
    torch.idle()
    torch.commit({"torch/csrc/ops.cpp": f"{BROKEN}NEW = 1\n"})
    bad = torch.nightly(2)

    code, answer = world.answer(*search(world, good, bad, "--repo", "pytorch", component="torch"))

    assert (answer["culprit"], answer["commit"]) == (f"{bad}+cpu", None)
    assert answer["commits"][1] == torch.git("rev-parse", "main")
    assert code == 0
    expected = "only on the last good wheel" if has_decoy else "leaves compiled code"
    assert expected in answer["findings"][0]["commit"]["reason"]
