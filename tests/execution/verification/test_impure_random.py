"""No simulator that is random without a seed gives a table."""

import pytest

import shapmill as sm
from support.impure import RANDOM, assert_right_or_stopped, in_each_way, study_of


@in_each_way(RANDOM)
def test_the_table_is_right_or_the_cause_is_named(tmp_path, name, as_command, workers):
    assert_right_or_stopped(tmp_path, name, as_command, workers)


def test_a_rerun_that_agrees_by_chance_is_not_trusted(tmp_path, monkeypatch):
    code = """
    def simulate(p):
        with open(Path(os.environ["LOGS"], "".join(map(str, p.values()))), "ab", 0) as log:
            log.write(b".")
            noise = {1: 0, 2: 1e-4}.get(log.tell(), 0.1) * (1 + random.random())
        return pure(p) * (1 + noise / 2)
    """
    monkeypatch.setenv("LOGS", str(tmp_path))
    with pytest.raises(sm.RunError, match="random"):
        study_of(tmp_path / "study", code).run(workers=0)
