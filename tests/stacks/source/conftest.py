import pytest

from support.packages import Repository
from support.source_builds import triton_project


@pytest.fixture
def triton(tmp_path, builds):
    repo = Repository(tmp_path / "triton")
    repo.commit(triton_project())
    return repo
