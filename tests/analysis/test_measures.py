import pytest

from inductor_rig.analysis.measures import percent


@pytest.mark.parametrize(
    ("ratio", "written"), [(1.125, "+12.5%"), (0.5, "-50.0%"), (600, "600.0x"), (1 / 600, "1/600.0x")]
)
def test_a_large_change_is_a_ratio_in_either_direction(ratio, written):
    assert percent(ratio) == written
