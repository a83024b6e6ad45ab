"""Which versions lie between two. Real uv, tiny wheels."""

import pytest

from inductor_rig.stacks.lock.index_versions import versions_between
from inductor_rig.stacks.lock.swaps import swaps_between
from support.packages import locked, make_torch, make_triton


def ends(name, versions, device="cpu"):
    text = f'device = "{device}"\n[components.{name}]\nversion = "{{}}"'
    return [locked(text.format(version)) for version in (versions[0], versions[-1])]


@pytest.mark.parametrize(
    ("device", "wanted", "others"),
    [
        ("cpu", ["2.14.0.dev1+cpu", "2.14.0.dev2+cpu", "2.15.0.dev3+cpu"], ["2.14.0rc1+cpu", "2.14.0+cpu"]),
        ("cpu", ["2.13.0+cpu", "2.14.0.dev2+cpu", "2.14.0+cpu", "2.15.0.dev3+cpu"], []),
        ("rocm", [f"2.1{n}.0+rocm7.0.git{n}abcdef" for n in (1, 2, 3)], ["2.12.1+rocm6.4.git0abcdef"]),
        ("cuda", ["2.11.0+cu128", "2.12.0+cu128", "2.13.0+cu130", "2.14.0+cu130"], ["2.12.1+cu126"]),
    ],
    ids=["two nightlies", "a release and a nightly", "a commit in each version", "two flavours"],
)
def test_the_versions_of_torch_are_those_of_the_ends_kinds(links, device, wanted, others):
    for version in (*wanted, *others):
        make_torch(links, version)
    assert versions_between(*ends("torch", wanted, device), "torch") == wanted[1:-1]


def test_a_triton_is_listed_under_its_old_name_too(links):
    versions = ["3.4.0", "3.5.0", "3.6.0", "3.7.0"]
    for version in versions:
        make_triton(links, version, "pytorch-triton-xpu" if version < "3.6" else "triton-xpu")
    assert versions_between(*ends("triton", versions, "xpu"), "triton") == versions[1:-1]


def test_a_nightly_that_is_swapped_in_brings_its_index(links):
    versions = ["2.13.0+cpu", "2.14.0.dev1+cpu"]
    for version in versions:
        make_torch(links, version)
    release, nightly = ends("torch", versions)
    assert nightly.public_indexes[0] in swaps_between(release, nightly)["torch"].public_indexes
