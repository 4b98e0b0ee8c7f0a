"""The closed forms and derivatives, against brute force on the full table."""

from dataclasses import replace

import numpy as np
import pytest

from estimators.gaussian_process.games import everyone, smooth
from shapmill.estimators.gaussian_process.evidence import Evidence
from shapmill.estimators.gaussian_process.greedy import most_informative
from shapmill.estimators.gaussian_process.kernel import Kernel, Term, signs_of
from shapmill.estimators.gaussian_process.prior import Family, prior_for
from shapmill.estimators.gaussian_process.targets import ClosedForm, Unknown
from shapmill.estimators.gaussian_process.wanted import Wanted
from shapmill.games.interactions import Interactions
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders
from shapmill_simulators.games.product import Product
from support.shapley import shapley_values

N = 7
SIGNS = signs_of(everyone(N))
VALUES = ClosedForm(np.arange(N)[:, None])


def random_kernel(odd):
    rng = np.random.default_rng(0)
    tilt = rng.normal(0, 0.2, N) * (not odd)
    return Kernel(
        (Term(0.3, rng.random(N) / 3, rng.normal(0, 0.5, N), tilt),), rng.random(N), 0.3, odd
    )


@pytest.mark.parametrize("odd", [False, True])
def test_moments_are_the_shapley_values_of_the_covariance(odd):
    kernel = random_kernel(odd)
    with_levels = shapley_values(replace(kernel, odd=False).among(SIGNS)).T
    expected = (with_levels - with_levels[::-1]) / np.sqrt(2) if odd else with_levels
    assert VALUES.covariance(kernel, SIGNS) == pytest.approx(expected, abs=1e-9)
    assert VALUES.variance(kernel) == pytest.approx(shapley_values(with_levels).diagonal())


def test_moments_of_interactions_are_the_interactions_of_the_covariance():
    kernel, pairs = random_kernel(odd=False), Interactions(Orders.among(N))
    with_levels, target = pairs.of(kernel.among(SIGNS)).T, ClosedForm(pairs.subsets)
    assert target.covariance(kernel, SIGNS) == pytest.approx(with_levels, abs=1e-9)
    assert target.variance(kernel) == pytest.approx(pairs.of(with_levels).diagonal())


@pytest.mark.parametrize("odd", [False, True])
def test_a_sum_over_the_coalitions_gives_the_closed_form(odd):
    kernel = replace(random_kernel(odd), white=0.0)
    summed = Unknown(Wanted(values_over(Orders.among(N))).parts[0], everyone(N)[:0])
    assert summed.covariance(kernel, SIGNS) == pytest.approx(VALUES.covariance(kernel, SIGNS))
    assert summed.variance(random_kernel(odd)) == pytest.approx(VALUES.variance(random_kernel(odd)))


def test_few_nodes_integrate_a_term_of_many_groups():
    rng, n = np.random.default_rng(1), 200
    term = Term(0.0, rng.random(n) / 30, np.zeros(n), rng.normal(0.005, 0.01, n))
    row, nobody = signs_of(rng.random((1, n)) < 0.3), -np.ones((1, n))
    start = term.matrix(nobody, row)[0, 0]
    factors = term.matrix(2 * np.eye(n) - 1, row)[:, 0] / start
    found = ClosedForm(np.arange(n)[:, None]).covariance(
        Kernel((term,), np.zeros(n), 0.0, odd=False), row
    )[0]
    assert found == pytest.approx(start * Product(factors).shapley_values(), rel=1e-9)


@pytest.mark.parametrize("family", [Family(index=True, tilt=True), Family(odd=True, index=True)])
def test_the_slope_of_the_evidence_matches_differences(family):
    rng = np.random.default_rng(2)
    signs = SIGNS[rng.choice(len(SIGNS) // 2, 40, replace=False)]
    data, prior = smooth(N)(signs > 0), prior_for(family, signs, rng.normal(size=N))
    z = rng.normal(0, 0.3, len(prior.origin))
    differences = [
        Evidence(prior, signs, data, z + step).cost - Evidence(prior, signs, data, z - step).cost
        for step in 1e-4 * np.eye(len(z))
    ]
    slope, _ = Evidence(prior, signs, data, z).slope_and_curvature
    assert slope == pytest.approx(np.array(differences) / 2e-4, abs=1e-4)


def test_each_greedy_choice_is_the_best_given_those_before():
    kernel, pairs = random_kernel(odd=True), SIGNS[: len(SIGNS) // 2]

    def explained(rows):
        covariance = VALUES.covariance(kernel, pairs[rows])
        return np.trace(covariance.T @ np.linalg.solve(kernel.among(pairs[rows]), covariance))

    rows = [0, 1]
    for choice in most_informative(kernel, VALUES, pairs[:2], pairs[2:], 6):
        others = set(range(len(pairs))) - set(rows)
        gains = {row: explained([*rows, row]) - explained(rows) for row in others}
        assert gains[choice + 2] >= 0.99 * max(gains.values())
        rows.append(choice + 2)
