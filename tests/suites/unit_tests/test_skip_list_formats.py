import json
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.suites.unit_tests.skip_lists import SkipLists

CORE = "python/test/unit/language/test_core.py"
NODES = {
    "dot8": f"{CORE}::test_dot[1-int8-int32]",
    "dot16": f"{CORE}::test_dot[1-float16-x, y]",
    "dot3d": f"{CORE}::test_dot3d[1-int8-int32]",
    "other": "python/test/unit/intel/test_core.py::test_dot[1-int8-int32]",
    "xpu": "xpu/test_ops_xpu.py::TestOpsXPU::test_add_xpu_float16",
    "xpu_out": "xpu/test_ops_xpu.py::TestOpsXPU::test_add_out_xpu_float16",
    "cuda": "test/test_ops.py::TestOpsCUDA::test_add_cuda_float32",
}
XPU_CASE = "op_ut,third_party.torch-xpu-ops.test.xpu.test_ops_xpu.TestOpsXPU,test_add_xpu_float16"
ISSUE = f"""### Describe the bug
These fail, since, Monday.

```
Cases:
{XPU_CASE}
~~{XPU_CASE.replace("add", "add_out")}~~
```
The error, in, full
"""


def lists_of(text, name="list.txt", encoding="utf-8"):
    Path(name).write_text(text, encoding)
    return SkipLists.named(name)


def skipped(lists, device="cuda"):
    return {
        name
        for name, node in NODES.items()
        if any(entry.applies_on(device) for entry in lists.matching(node))
    }


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"{CORE}::test_dot", "dot8 dot16"),
        (f"# why\n\n  {CORE}::test_dot[1-float16-x, y]  ", "dot16"),
        (f'{CORE}::test_dot[r".*-int8-.*$"]@regexp', "dot8"),
        (f'{CORE}::test_dot[r"int8"]@regexp', ""),
        ("language/test_core.py::test_dot3d", "dot3d"),
        (f"triton/{CORE}::test_dot3d", "dot3d"),
        ("core.py::test_dot", ""),
        ("test_dot[1-int8-int32]", "dot8 other"),
        (CORE, "dot8 dot16 dot3d"),
        ("test_ops_xpu.py::TestOpsXPU", "xpu xpu_out"),
        (XPU_CASE, "xpu"),
        (XPU_CASE.replace("TestOpsXPU", "TestOther"), ""),
        (ISSUE, "xpu"),
        (f"Cases:\n\n{XPU_CASE}\n\nSome, more, words", "xpu"),
    ],
)
def test_an_entry_names_just_its_tests(text, names):
    lists = lists_of(text)
    assert skipped(lists) == set(names.split())
    assert len(lists.unused_by(NODES.values())) == (0 if names else 1)


@pytest.mark.parametrize(
    ("platforms", "device", "is_skipped"),
    [
        ([], "cuda", True),
        (["linux"], "xpu", True),
        (["rocm"], "rocm", True),
        (["rocm", "win"], "cuda", False),
    ],
)
def test_a_disabled_test_stands_for_its_devices_and_dtypes_on_its_platforms(platforms, device, is_skipped):
    table = {"test_add (__main__.TestOps)": ["https://example.org/1", platforms], "a title": ["", []]}
    lists = lists_of(json.dumps(table), ".pytorch-disabled-tests.json")
    assert skipped(lists, device) == ({"xpu", "cuda"} if is_skipped else set())
    assert lists.unused_by(NODES.values()) == ["a title (.pytorch-disabled-tests.json)"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_list_from_windows_reads_like_a_clean_one(encoding):
    assert skipped(lists_of(f"{CORE}::test_dot3d\r\n# café\r\n", encoding=encoding)) == {"dot3d"}


def test_a_folder_stands_for_its_lists():
    Path("lists").mkdir()
    Path("lists/a.txt").write_text("test_dot3d")
    Path("lists/b.txt").write_text(XPU_CASE)
    assert skipped(SkipLists.named("lists")) == {"dot3d", "xpu"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\ntest_a[r"("]@regexp', "line 2 has a bad pattern"),
        ("test_a[.*]@regexp", "has no pattern"),
        ('{"a": ', "not valid JSON"),
        ('{"test_a (__main__.A)": 3}', "lacks its issue and platforms"),
    ],
)
def test_a_damaged_list_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        lists_of(text)


@pytest.mark.parametrize("file", ["sub/test_core.py", "test_core.py"])
def test_an_entry_with_a_files_very_path_names_no_other_file(file):
    lists, files = lists_of(f"{file}::test_add"), ["sub/test_core.py", "test_core.py"]
    lists.note_files(files)
    assert [each for each in files if lists.matching(f"{each}::test_add")] == [file]


@pytest.mark.parametrize(
    ("line", "node"),
    [
        (f"{CORE}::test_dot", NODES["dot8"]),
        (f'{CORE}::test_dot[r"1-int.*"]@regexp', NODES["dot8"]),
        (f"{CORE}::test_dot[a # b]", f"{CORE}::test_dot[a # b]"),
        (XPU_CASE, NODES["xpu"]),
    ],
)
def test_a_comment_may_follow_an_entry_on_its_line(line, node):
    for ending, comment in (("", "Above"), ("  # Needs CUDA [1], see #12", "Needs CUDA [1], see #12")):
        [entry] = lists_of(f"# Above\n{line}{ending}\n").matching(node)
        assert entry.comment == comment
