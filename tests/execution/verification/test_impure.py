"""No impure simulator gives a wrong table. SHAPMILL_EVERY_WAY=1 runs each in every way."""

import os

import pytest

import shapmill as sm
from support.impure import FILES, IMPURE, RANDOM, TRUTH, study_of
from support.studies import values

WAYS = [(False, 1), (False, 2), (True, 1), (True, 2)]


def cases():
    """A command is slow to start, and the same for all that is in memory, so it gets a share."""
    for number, name in enumerate(IMPURE):
        for as_command, workers in WAYS:
            is_due = not as_command or (name in FILES and workers == 2) or number % 6 == workers
            if is_due or os.environ.get("SHAPMILL_EVERY_WAY"):
                way = f"{'command' if as_command else 'function'} on {workers}"
                yield pytest.param(name, as_command, workers, id=f"{name}, {way}")


@pytest.mark.parametrize(("name", "as_command", "workers"), list(cases()))
def test_the_table_is_right_or_the_cause_is_named(tmp_path, monkeypatch, name, as_command, workers):
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    model, store = IMPURE[name], tmp_path / "study.zarr"
    study = study_of(tmp_path / "study", model.code, as_command)
    if name in RANDOM or (model.stop and workers == 2 and as_command == ("outside" in name)):
        with pytest.raises(sm.RunError, match=model.stop):
            study.run(store, workers=workers)
        assert (
            sm.report(store).simulations == 0
            and model.stop in sm.report(store).to_dict()["notes"][-1]
        )
    else:
        assert values(study.run(store, workers=workers)) == pytest.approx(TRUTH)
        assert values(sm.report(store)) == pytest.approx(TRUTH)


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
