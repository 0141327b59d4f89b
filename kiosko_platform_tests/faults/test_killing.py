import pytest

from kiosko_platform_tests.faults.killing import kill
from kiosko_platform_tests.faults.scenes import SCENES


@pytest.mark.slow
def test_a_killed_command_leaves_whole_tables_and_the_next_one_ends_like_an_undisturbed_twin(tmp_path):
    assert [(what, problems) for what, problems in kill(tmp_path, 2 * len(SCENES), seed=1) if problems] == []
