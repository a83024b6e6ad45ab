"""What `stacks` says of the disk, and what `clean --keep` and `--max-size` spare."""

import json
import os
import subprocess
import time

import pytest

from inductor_rig.cli.parsers import byte_count
from inductor_rig.files import MIB
from inductor_rig.locations import home
from inductor_rig.stacks.store import Entry, digest_of

DAY = 24 * 3600


def entry(kind, name, days_ago, mebibytes=1, is_ready=True):
    made = Entry(kind, digest_of(name))
    made.path.mkdir(parents=True)
    (made.path / "data").write_bytes(os.urandom(mebibytes * MIB))
    if is_ready:
        (made.path / "ready.json").write_text(json.dumps({"name": name, "versions": {}}))
    return used(made, days_ago)


def used(made, days_ago):
    os.utime(made.path, (0, time.time() - days_ago * DAY))
    return made


def stack(name, days_ago):
    """An environment of 1 MiB with a cache of 2 MiB."""
    entry("caches", name, days_ago, 2, is_ready=False)
    return entry("envs", name, days_ago)


def left(kind, *names):
    return [name for name in names if Entry(kind, digest_of(name)).path.exists()]


def du():
    folders = [path for path in home().glob("*/*") if path.parent.name != "locks"]
    return int(subprocess.check_output(["du", "-csB1", *folders]).split()[-2])


def test_the_sizes_add_up_to_what_du_says_with_a_linked_file_counted_once(task):
    new, old = stack("new", 1), stack("old", 9)
    (old.path / "linked").hardlink_to(new.path / "data")
    used(old, 9)
    entry("caches", "of an interpreter", 0, 4, is_ready=False)
    entry("wheels", "triton", 3)

    listing = json.loads(task("stacks", "--json").out)

    built = [each for each in listing["stacks"] if each["size"]]
    assert [(each["size"] // MIB, each["cache_size"] // MIB) for each in built] == [(3, 2), (3, 2)]
    assert [round((time.time() - each["last_used"]) / DAY) for each in built] == [1, 9]
    assert [(each["name"], each["size"] // MIB) for each in listing["others"]] == [
        ("caches", 4),
        ("wheels", 1),
    ]
    assert listing["size"] == du()
    shown = task("stacks").out
    assert "9 days ago" in shown and "takes 11.0 MiB" in shown


def test_keep_spares_the_last_used_stacks_whole_and_one_in_use(task):
    names = ("a", "b", "c", "busy")
    *_, busy = (stack(name, days_ago) for days_ago, name in enumerate(names, 1))
    entry("envs", "half built", 0, is_ready=False)
    entry("caches", "of an interpreter", 0, is_ready=False)
    entry("resolutions", "of b", 50)
    with busy.held(), Entry("caches", busy.name).held():
        used(busy, 4)
        assert task("clean", "--keep", "2").code == 0
    assert left("envs", *names) == left("caches", *names) == ["a", "b", "busy"]
    assert left("resolutions", "of b")


def test_max_size_removes_the_least_used_until_the_home_fits(task):
    names = ("a", "b", "c")
    for days_ago, name in enumerate(names, 1):
        stack(name, days_ago)
    entry("wheels", "hours of work", 50)

    assert "Would free 3.0 MiB" in task("clean", "--max-size", "8MiB", "--all", "--dry-run").out
    assert left("envs", *names) == list(names)
    task("clean", "--max-size", "8MiB")
    assert left("envs", *names) == ["a", "b"] and du() <= 8 * MIB
    assert "4.0 MiB is left" in task("clean", "--max-size", "1KB", "--keep", "1").out
    task("clean", "--max-size", "2MB", "--all")
    assert (left("envs", *names), left("wheels", "hours of work")) == ([], ["hours of work"])


def test_a_stack_in_use_counts_towards_the_size_and_stays(task):
    stack("idle", 0)
    busy = stack("busy", 1)
    with busy.held(), Entry("caches", busy.name).held():
        used(busy, 1)
        task("clean", "--max-size", "4MiB")
    assert left("envs", "idle", "busy") == ["busy"]


@pytest.mark.parametrize(
    ("text", "size"), [("20GB", 20 * 10**9), ("20g", 20 << 30), ("1.5 MiB", 3 << 19), ("0B", 0)]
)
def test_a_size_is_read_with_its_unit(text, size):
    assert byte_count(text) == size


@pytest.mark.parametrize("text", ["20", "-1GB", "1,5GB", "GB"])
def test_a_size_that_could_be_misread_is_refused(task, text):
    refused = task("clean", f"--max-size={text}")
    assert refused.code == 2 and "a size with its unit" in refused.err
