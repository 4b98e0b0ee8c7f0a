"""Chains of scenarios, and scenarios that are added later."""

import pytest

import shapmill as sm
from support.random_games import Model
from support.records import by_name, chained_in

SETS = {"1980": {}, "1990": {"A": 1.0, "B": 1.0}, "2000": {"A": 2.0, "B": 1.0, "C": 1.0}}


def over_time(model, sets, compare="consecutive"):
    return sm.Study(model.quiet, dict.fromkeys("ABC", 0.0), scenarios=sets, compare=compare)


def test_consecutive_scenarios_give_their_chained_total(tmp_path):
    model = Model(tuple("ABC"), 0, tmp_path / "calls.log")
    record = over_time(model, SETS).run(workers=0).to_dict()
    total, values = chained_in(record, "y")
    assert total == pytest.approx(model.levels((2, 1, 1))["y"] - model.levels((0, 0, 0))["y"])
    assert values == pytest.approx({k: sum(links) for k, links in by_name(record, "y").items()})
    assert "chained" not in over_time(model, SETS, "baseline").run(workers=0).to_dict()


def test_adding_a_scenario_extends_the_store(tmp_path):
    model, store = Model(tuple("ABC"), 0, tmp_path / "calls.log"), tmp_path / "study.zarr"
    over_time(model, SETS).run(store, workers=0)
    before, longer = model.calls(), SETS | {"2010": dict.fromkeys("ABC", 3.0)}
    grown = over_time(model, longer).run(store, workers=0)
    repeats = [call for call in model.calls()[len(before) :] if call in before]
    assert len(repeats) <= 3 < len(set(before))  # verification's
    direct = over_time(model, longer).run(workers=0)
    assert grown.simulations == direct.simulations
    assert by_name(grown.to_dict(), "y") == by_name(direct.to_dict(), "y")
