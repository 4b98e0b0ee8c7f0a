"""No simulator that keeps state between its calls gives a wrong table."""

import pytest

from support.impure import IMPURE, STATE, TRUTH, assert_right_or_stopped, in_each_way, study_of
from support.studies import values


@in_each_way(STATE)
def test_the_table_is_right_or_the_cause_is_named(tmp_path, name, as_command, workers):
    assert_right_or_stopped(tmp_path, name, as_command, workers)


def test_state_in_a_random_simulator_with_replicates(tmp_path):
    code = IMPURE["policy updated in place"].code.replace(
        "return", "time.sleep(0.025); POLICY[str(p)] = 1\n    return random.gauss(0, 0.1) +"
    )
    result = study_of(tmp_path, code, keys="replicates = 3").run(workers=1)
    assert values(result) == pytest.approx(TRUTH, abs=0.3)


def test_a_leak_into_an_output_that_is_tiny_beside_the_others(tmp_path):
    code = IMPURE["narrow key of a slow step"].code
    code += "\ninner = simulate\ndef simulate(p): return dict(cost=pure(p), risk=1e-6 * inner(p))"
    assert values(study_of(tmp_path, code).run(workers=1), "risk") == pytest.approx(
        [1e-6 * v for v in TRUTH]
    )


def test_seen_state_is_tested_even_when_the_budget_has_no_room(tmp_path):
    study = study_of(tmp_path, IMPURE["narrow key of a slow step"].code)
    assert values(study.run(workers=1, budget=16)) == pytest.approx(TRUTH)


def test_state_in_a_model_too_large_to_look_at_after_every_call(tmp_path):
    code = IMPURE["policy updated in place"].code.replace("return", "len(LARGE); return")
    code += "\nLARGE = [np.zeros(2**17) for _ in range(60)]"
    assert values(study_of(tmp_path, code).run(workers=2)) == pytest.approx(TRUTH)
