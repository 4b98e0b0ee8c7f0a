"""No simulator whose calls share files gives a wrong table."""

import pytest

from support.impure import FILES, IMPURE, TRUTH, assert_right_or_stopped, in_each_way, study_of
from support.studies import values


@in_each_way(FILES)
def test_the_table_is_right_or_the_cause_is_named(tmp_path, monkeypatch, name, as_command, workers):
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    assert_right_or_stopped(tmp_path, name, as_command, workers)


def test_a_cache_on_disk_that_check_has_filled(tmp_path):
    study = study_of(tmp_path, IMPURE["narrow key on disk"].code)
    study.check()
    assert values(study.run(workers=1)) == pytest.approx(TRUTH)


def test_a_program_that_fails_quietly_does_not_inherit_the_last_output(tmp_path):
    code = """
    def simulate(p):
        os.system(f"test {pure(p)} != 5 && echo {pure(p)} > out")
        return int(Path("out").read_text())
    """
    result = study_of(tmp_path, code).run(workers=1)
    assert {each.coalition for each in result.decomposition.failures} == {"a+d", "b+c"}
