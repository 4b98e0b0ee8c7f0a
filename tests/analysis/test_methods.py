"""Which estimator serves a store, under nests, rules and new groups."""

import pytest

import shapmill as sm
from support.random_games import Model, study_of
from support.records import by_name, notes_in

NINE = tuple("ABCDEFGHI")
STRUCTURES = {
    "nests": {
        "groups": {nest: {k: [k] for k in nest} for nest in ("ABCD", "EFG")}
        | {"H": ["H"], "I": ["I"]}
    },
    "after": {"after": {"B": ["A"]}},
}


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("method", ["kernel", "kernel-plain"])
def test_kernel_sampling_refuses_nests_and_rules(method, structure, tmp_path):
    model = Model(NINE, 0, tmp_path / "calls.log")
    with pytest.raises(sm.InputError, match="kernel"):
        study_of(model, **STRUCTURES[structure]).run(workers=0, budget=120, method=method)
    assert not model.calls()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_permutation_sampling_takes_nests_and_rules(structure, tmp_path):
    model, keys = Model(NINE, 0, tmp_path / "calls.log"), STRUCTURES[structure]
    exact = by_name(study_of(model, **keys).run(workers=0).to_dict(), "y")
    needed = set(model.calls())
    record = study_of(model, **keys).run(workers=0, budget=120, method="permutation").to_dict()
    groups = record["outputs"]["y"]["groups"]
    assert set(model.calls()) == needed and record["outputs"]["y"]["status"] == "partial"
    assert sum(groups[k]["value"] for k in NINE) == pytest.approx(sum(exact[k] for k in NINE))
    covered = [g["interval"][0] <= exact[k] <= g["interval"][1] for k, g in groups.items()]
    assert covered.count(False) <= 2


def test_a_rerun_without_a_method_keeps_the_stored_one(tmp_path):
    study, store = study_of(Model(NINE, 0, tmp_path / "calls.log")), tmp_path / "study.zarr"
    first = study.run(store, workers=0, budget=100, method="permutation").to_dict()
    assert by_name(study.run(store, workers=0, budget=100).to_dict(), "y") == by_name(first, "y")
    raised = study.run(store, workers=0, budget=150).to_dict()
    assert raised["simulations"] > first["simulations"]
    assert any("permutation" in note for note in notes_in(raised))


def test_a_budgeted_store_can_be_joined_into_groups_that_it_seldom_kept_together(tmp_path):
    model, store = Model(NINE, 0, tmp_path / "calls.log"), tmp_path / "study.zarr"
    study_of(model).run(store, workers=0, budget=60)
    groups = {name: list(name) for name in ("AE", "BFI", "CG", "DH")}
    exact = by_name(study_of(model, groups=groups).run(workers=0).to_dict(), "y")
    record = sm.report(store, groups=groups).to_dict()
    assert record["outputs"]["y"]["status"] == "partial"
    assert by_name(record, "y") == pytest.approx(exact, rel=0.15)
    assert sum(by_name(record, "y").values()) == pytest.approx(sum(exact.values()))
