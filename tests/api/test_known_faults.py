"""Mistakes that other tools make, each as a right answer."""

import numpy as np
import pytest

import shapmill as sm
from support.studies import values


def study_of(function, n, **options):
    """`function` gets the coalition as an array of 0s and 1s."""
    names = [f"x{i}" for i in range(n)]
    return sm.Study(
        lambda params: function(np.array([params[name] for name in names])),
        dict.fromkeys(names, 0),
        dict.fromkeys(names, 1),
        **options,
    )


def shares(result):
    return [group["share"] for group in result.to_dict()["outputs"]["output"]["groups"].values()]


def curved(x):
    return float(np.exp(x @ np.linspace(-0.3, 0.6, len(x))) + x[0] * x[1] * x[2])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"budget": 80},
        {"budget": 200, "method": "kernel"},
        {"budget": 200, "method": "permutation"},
    ],
)
def test_offset_and_scale_leave_the_shares_alone(options):
    plain = shares(study_of(curved, 9).run(workers=0, **options))
    for moved in (lambda x: curved(x) + 1e9, lambda x: curved(x) * 1e-4):
        assert shares(study_of(moved, 9).run(workers=0, **options)) == pytest.approx(
            plain, abs=1e-4
        )


def test_a_tiny_change_counts():
    def study(**options):
        baseline, counterfactual = {"a": 1e-9, "b": 0}, {"a": 2e-9, "b": 1}
        return sm.Study(lambda p: p["a"] * 1e9 + p["b"], baseline, counterfactual, **options)

    assert values(study().run(workers=0)) == pytest.approx([1, 1])
    with pytest.raises(sm.InputError, match=r"'a' changes .* no group"):
        study(groups={"B": ["b"]})


@pytest.mark.parametrize("options", [{}, {"budget": 96}, {"budget": 400, "method": "kernel"}])
def test_no_additive_weight_is_zeroed(options):
    weights = np.arange(1.0, 13)
    result = study_of(lambda x: x @ weights, 12).run(workers=0, **options)
    assert values(result) == pytest.approx(weights, rel=1e-4)


def test_a_group_is_not_the_sum_of_its_members():
    def product(x):
        return 6 * x[1] * x[2] * x[3]

    groups = {"ABC": ["x0", "x1", "x2"], "D": ["x3"]}
    assert values(study_of(product, 4, groups=groups).run(workers=0)) == [3, 3]
    assert values(study_of(product, 4).run(workers=0)) == pytest.approx([0, 2, 2, 2])


def test_exactly_zero_is_stored_as_done(tmp_path):
    for _ in range(2):
        result = study_of(lambda x: 0.0, 3).run(tmp_path / "s.zarr", workers=0)
        assert (result.simulations, values(result), shares(result)) == (8, [0, 0, 0], [None] * 3)


def test_a_total_that_cancels_has_no_shares():
    result = study_of(lambda x: 0.1 * x[0] + 0.2 * x[1] - 0.3 * x[2], 3).run(workers=0)
    assert values(result) == pytest.approx([0.1, 0.2, -0.3]) and shares(result) == [None] * 3


def test_four_times_the_replicates_halve_the_interval():
    def simulate(params, seed):
        return params["a"] * np.random.default_rng(seed).normal()

    def width(replicates):
        result = sm.Study(simulate, {"a": 0}, {"a": 1}, replicates=replicates).run(workers=0)
        return np.ptp(result.to_dict()["outputs"]["output"]["groups"]["a"]["interval"])

    assert width(400) / width(1600) == pytest.approx(2, rel=0.1)


def test_a_group_that_does_not_change_costs_nothing():
    study = sm.Study(
        lambda p: p["a"] * p["b"] + p["c"], {"a": 1, "b": 2, "c": 0}, {"a": 3, "b": 2, "c": 1}
    )
    result = study.run(workers=0)
    assert (result.simulations, values(result)) == (4, [4, 0, 1])
