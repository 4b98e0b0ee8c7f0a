import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shapmill

INPUTS = dict.fromkeys("abc", stats.norm())


def total(x):
    return sum(x.values())


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        (np.eye(2), "3 x 3 matrix"),
        ([[1, 0], [0, 1, 0], [0]], "3 x 3 matrix"),
        (2 * np.eye(3), "'a' with itself is 2"),
        ([[1, 0.5, 0], [0.4, 1, 0], [0, 0, 1]], "both 0.5 and 0.4"),
        ({"a": {"b": 0.5}, "b": {"a": 0.4}}, "both 0.5 and 0.4"),
        ({"a": {"c": 1.2}}, "'a' and 'c' is 1.2"),
        ({"a": {"c": np.nan}}, "'a' and 'c' is nan"),
        ({"a": {"c": "high"}}, "must be a number"),
        ({"a": {"B": 0.5}}, "Did you mean 'b'"),
        ({"a": {"b": 0.9, "c": 0.9}}, "not positive semi-definite.*a, b, c"),
    ],
)
def test_a_correlation_that_is_none(correlation, message):
    with pytest.raises(shapmill.InputError, match=message):
        shapmill.Effects(total, INPUTS, correlation)


def test_single_precision_is_no_asymmetry():
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(3, 50)), dtype=np.float32)
    matrix[0, 1] = np.nextafter(matrix[1, 0], np.float32(1))
    kept = shapmill.Effects(total, INPUTS, matrix).inputs.copula.correlation
    assert kept == pytest.approx(matrix, abs=1e-6)


def test_a_coarse_input_is_not_credited_with_its_hidden_score():
    inputs = INPUTS | {"a": stats.bernoulli(0.5)}
    scores = np.random.default_rng(0).normal(size=500)
    for given in ((inputs, {"a": {"b": 0.9}}), ({"a": scores > 0, "b": scores},)):
        with pytest.raises(shapmill.InputError, match="'a' takes few distinct values"):
            shapmill.Effects(total, *given)
    together = shapmill.Effects(total, inputs, {"a": {"b": 0.9}}, [["a", "b"], "c"])
    assert not together.inputs.leaks
    slight = shapmill.Effects(total, inputs, {"a": {"b": 0.1}})
    assert slight.inputs.leaks == {"a": pytest.approx(0.01 * (1 - 2 / np.pi), rel=0.02)}


def test_a_labelled_matrix_goes_by_its_labels():
    labels = list("cab")
    frame = pd.DataFrame([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]], index=labels, columns=labels)
    matrix = shapmill.Effects(total, INPUTS, frame).inputs.copula.correlation
    assert matrix.tolist() == [[1, 0, 0.5], [0, 1, 0], [0.5, 0, 1]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"distribution": "gama", "a": 2}, "unknown distribution 'gama'. Did you mean 'gamma'"),
        ({"distribution": "gamma"}, "takes a, loc, scale"),
        ({"distribution": "norm", "mean": 1}, "has mean, but scipy.stats.norm takes loc, scale"),
        ({"distribution": "norm", "loc": "1"}, "must be a number"),
        ({"distribution": "uniform", "low": 2, "high": 1}, "gives no quantiles"),
        ({"loc": 1}, "must name its distribution"),
        (stats.norm(0, -1), "gives no quantiles"),
        (stats.norm([0, 1]), "gives no quantiles"),
        (stats.gamma, "gives no quantiles"),
        (stats.multivariate_normal([0, 0]), "no distribution"),
        ("norm", "no distribution"),
        (3.0, "belongs in `fixed`"),
        ([0, 1], "For a range"),
        ([*range(20), np.nan], "Value 21"),
    ],
)
def test_an_input_that_is_no_distribution(given, message):
    with pytest.raises(shapmill.InputError, match=message) as caught:
        shapmill.Effects(total, INPUTS | {"odd": given})
    assert "'odd'" in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": {"A": ["a", "b"]}}, "'c' is in no group"),
        ({"groups": {"A": ["a", "b"], "B": ["b", "c"]}}, "in two groups"),
        ({"groups": {"A": ["a", "b", "cc"]}}, "Did you mean 'c'"),
        ({"fixed": {"a": 1}}, "both an input and fixed"),
        ({"inputs": {}}, "There are 0 inputs"),
        ({"inputs": {"a": range(20), "b": range(30)}}, "differ in length"),
        ({"vectorized": "no"}, "true or false"),
    ],
)
def test_other_arguments(arguments, message):
    with pytest.raises(shapmill.InputError, match=message):
        shapmill.Effects(total, **{"inputs": INPUTS} | arguments)


@pytest.mark.parametrize("budget", [10, 10**9])
def test_a_budget_past_the_limits_leaves_no_store(budget, tmp_path):
    with pytest.raises(shapmill.InputError, match="budget must be from 64"):
        shapmill.Effects(total, INPUTS).run(tmp_path / "study.zarr", budget=budget)
    assert not list(tmp_path.iterdir())
