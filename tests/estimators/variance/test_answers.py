import numpy as np
import pytest
from pytest import approx
from scipy import stats

from estimators.variance.closed_forms import (
    ISHIGAMI_EFFECTS,
    ISHIGAMI_INPUTS,
    figures,
    g_function,
    ishigami,
    linear,
    mean_contributions,
    named,
    run,
)

CORRELATION = [[1, 0.7, 0, 0.2], [0.7, 1, -0.3, 0], [0, -0.3, 1, 0], [0.2, 0, 0, 1]]
IN_PAIRS = [[1, 0.7, 0, 0], [0.7, 1, 0, 0], [0, 0, 1, -0.5], [0, 0, -0.5, 1]]
PAIRS = {"A": ["x0", "x1"], "B": ["x2", "x3"]}


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-9), (0, 1e9)])
def test_ishigami_at_any_offset_and_scale(offset, scale):
    result = run(lambda x: offset + scale * ishigami(x), ISHIGAMI_INPUTS, 2048)
    assert figures(result) == approx(ISHIGAMI_EFFECTS, abs=3e-4)
    assert figures(result, "first_order") == approx([0.3139, 0.4424, 0], abs=3e-4)
    assert figures(result, "total_order") == approx([0.5576, 0.4424, 0.2437], abs=3e-4)
    assert sum(figures(result, "value")) / scale**2 == approx(13.8446, rel=1e-3)
    assert result.to_dict()["outputs"]["output"]["status"] == "partial"


def test_g_function():
    f, inputs, game = g_function([0, 0.5, 3, 9, 99])
    result, everything = run(f, inputs), list(range(5))
    assert figures(result, "value") == approx(mean_contributions(game, 5), abs=2e-3)
    firsts = [game([i]) / game(everything) for i in everything]
    totals = [1 - game([j for j in everything if j != i]) / game(everything) for i in everything]
    assert figures(result, "first_order") == approx(firsts, abs=3e-3)
    assert figures(result, "total_order") == approx(totals, abs=3e-3)


@pytest.mark.parametrize(("offset", "budget"), [(0, 1000), (1e9, 1000), (0, 200_000)])
def test_dependent_inputs(offset, budget):
    f, inputs, game = linear([1, 0, 2, -1], CORRELATION)
    result = run(lambda x: offset + f(x), inputs, budget, correlation=CORRELATION)
    variance = game([0, 1, 2, 3])
    assert figures(result) == approx(mean_contributions(game, 4) / variance, abs=0.006)
    firsts = [game([i]) / variance for i in range(4)]
    totals = [1 - game([j for j in range(4) if j != i]) / variance for i in range(4)]
    assert figures(result, "first_order") == approx(firsts, abs=0.015)
    assert figures(result, "total_order") == approx(totals, abs=0.015)


def test_dependent_lognormal_inputs():
    """For f = exp(b.Z), v(S) is in proportion to exp(Var E[b.Z | Z_S]) - 1."""
    _, _, game = linear([0.3, 0.1, 0.2, 0.25], CORRELATION)
    inputs = named(stats.lognorm(s) for s in [0.3, 0.1, 0.2, 0.25])
    result = run(lambda x: np.prod(list(x.values()), axis=0), inputs, correlation=CORRELATION)
    expected = mean_contributions(lambda s: np.expm1(game(s)), 4)
    assert figures(result) == approx(expected / expected.sum(), abs=0.01)


def test_perfectly_correlated_inputs_share_equally():
    inputs = named([stats.norm()] * 3)
    result = run(lambda x: x["x0"] + x["x2"], inputs, correlation={"x0": {"x1": 1}})
    assert figures(result) == approx([0.25, 0.25, 0.5], abs=0.006)


@pytest.mark.parametrize("correlation", [np.eye(4), IN_PAIRS, CORRELATION])
@pytest.mark.parametrize("owen", [False, True])
def test_group_and_owen_effects_of_a_linear_model(correlation, owen):
    f, inputs, game = linear([1, 0.5, 2, -1], correlation)
    a, b, c, d = mean_contributions(game, 4, [[0, 1], [2, 3]]) / game([0, 1, 2, 3])
    result = run(f, inputs, 1000, correlation=correlation, groups=PAIRS, owen=owen)
    assert figures(result) == approx(
        [a + b, a, b, c + d, c, d] if owen else [a + b, c + d], abs=0.01
    )


def test_a_group_is_not_the_sum_of_its_ungrouped_members():
    inputs, groups = named([stats.uniform(-1, 2)] * 3), {"A": ["x0", "x1"], "B": ["x2"]}

    def f(x):
        return x["x0"] * x["x1"] * x["x2"]

    grouped = run(f, inputs, groups=groups)
    assert list(grouped.to_dict()["outputs"]["output"]["groups"]) == ["A", "B"]
    assert figures(grouped) == approx([1 / 2, 1 / 2], abs=0.002)
    assert figures(run(f, inputs, groups=groups, owen=True)) == approx(
        [0.5, 0.25, 0.25, 0.5], abs=0.002
    )
    assert figures(run(f, inputs)) == approx([1 / 3] * 3, abs=0.002)


def test_deep_nests_add_up_and_match_the_definition():
    f, inputs, game = g_function([0, 0, 1, 1, 0])
    groups = {"A": {"inner": {"p": "x0", "q": "x1"}, "r": "x2"}, "B": {"s": "x3", "t": "x4"}}
    p, q, r, s, t = mean_contributions(game, 5, [[0, 1], [0, 1, 2], [3, 4]]) / game(range(5))
    shares = figures(run(f, inputs, 8192, groups=groups))
    assert shares == approx([p + q + r, p + q, p, q, r, s + t, s, t], abs=0.01)
    assert [shares[0] + shares[5], shares[2] + shares[3]] == approx([1, shares[1]], abs=1e-12)


def test_discrete_skewed_and_unused_inputs():
    marginals = [stats.poisson(3), stats.bernoulli(0.3), stats.expon(), stats.lognorm(0.5)]
    inputs = named([*marginals, stats.cauchy()])
    result = run(lambda x: x["x0"] + x["x1"] + x["x2"] + x["x3"], inputs)
    assert figures(result, "value") == approx([*(m.var() for m in marginals), 0], abs=0.03)
    assert figures(result)[-1] == 0


def test_a_sample_brings_its_own_dependence():
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(4), CORRELATION, 20_000)
    f, _, game = linear([1, 0, 2, -1], CORRELATION)
    result = run(f, named(draws.T), 1000)
    assert figures(result) == approx(mean_contributions(game, 4) / game([0, 1, 2, 3]), abs=0.015)
    assert "Gaussian copula" in result.to_dict()["assumptions"][0]


def test_more_groups_than_a_word_has_bits():
    slopes = np.r_[np.full(68, 0.1), 3, 4]
    f, inputs, _ = linear(slopes, np.eye(70))
    assert figures(run(f, inputs, 5000)) == approx(slopes**2 / (slopes**2).sum(), abs=0.005)


def test_each_cell_of_an_array_output_has_its_own_effects():
    weights = np.linspace(0, 1, 100)
    inputs = named([stats.norm()] * 2)
    result = run(lambda x: np.outer(x["x0"], weights) + np.outer(x["x1"], 1 - weights), inputs, 512)
    assert figures(result)[0] == approx(weights**2 / (weights**2 + (1 - weights) ** 2), abs=0.002)


@pytest.mark.parametrize("vectorized", [False, True])
def test_what_a_seed_causes_alone_is_left_out(vectorized):
    def f(x, seed):
        random = np.random.default_rng(seed)
        return x["x0"] + random.choice([-2, 2]) * x["x1"] + 100 * random.normal()

    result = run(f, named([stats.uniform()] * 2), 2048, vectorized=vectorized)
    assert figures(result, "value") == approx([1 / 12, 4 / 12], rel=0.15)
    assert "The simulator is random" in str(result)


@pytest.mark.parametrize("correlation", [None, np.eye(4) * 0.5 + 0.5])
def test_intervals_cover_where_polynomials_fit_badly(correlation):
    """By symmetry each effect is a quarter."""
    inputs = named([stats.norm()] * 4)
    ends = np.array(
        [
            figures(
                run(
                    lambda x: sum(x.values()) > 0.5, inputs, 640, seed=seed, correlation=correlation
                ),
                "share_interval",
            )
            for seed in range(16)
        ]
    )
    assert ((ends[..., 0] < 0.25) & (ends[..., 1] > 0.25)).mean() >= 0.85
    assert np.ptp(ends, axis=-1).mean() < 0.4


def test_variances_of_a_lognormal_output_are_covered():
    f, inputs, game = linear([0.8, 0.5, 0.3], np.eye(3))
    truth = mean_contributions(lambda s: np.expm1(game(s)), 3) * np.exp(game([0, 1, 2]))
    results = (run(lambda x: np.exp(f(x)), inputs, 2000, seed=seed) for seed in range(100, 124))
    low, high = np.moveaxis([figures(result, "interval") for result in results], -1, 0)
    assert ((low < truth) & (truth < high)).mean() >= 0.85
