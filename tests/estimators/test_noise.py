"""Intervals must cover the truth as often as they say. Each column is one seeded experiment."""

import numpy as np
import pytest

from shapmill.estimators.noise import percentile_intervals, replicate_intervals
from support.shapley import shapley_values

VALUES = np.array([1.0, 2.0 + 3, 4.0 + 3])[:, None]
SHARES = VALUES / VALUES.sum()


def noisy_game(n_draws, n_experiments=4000):
    """g = a + 2 b + 4 c + 6 b c, with coefficients that the coalitions of one draw share."""
    rng = np.random.default_rng(0)
    a, b, c = (np.arange(8) >> np.arange(3)[:, None]) & 1
    noise = rng.lognormal(-(0.2**2) / 2, 0.2, (4, n_draws, n_experiments))
    levels = np.tensordot(np.column_stack([a, 2 * b, 4 * c, 6 * b * c]), noise, 1)
    return shapley_values(levels).swapaxes(0, 1), levels[-1] - levels[0]


def coverage(intervals, truth):
    return ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean(axis=1)


@pytest.mark.parametrize("n_draws", [3, 5, 30])
def test_replicate_intervals_cover_values_and_shares(n_draws):
    intervals = replicate_intervals(*noisy_game(n_draws))
    assert coverage(intervals.value, VALUES) == pytest.approx([0.95] * 3, abs=0.015)
    assert coverage(intervals.share, SHARES) == pytest.approx([0.95] * 3, abs=0.015)


@pytest.mark.parametrize("error", [0.05, 0.3, 3])
def test_an_estimators_own_error_is_included(error):
    values, totals = noisy_game(5)
    values += np.random.default_rng(1).normal(0, error, values.shape[1:])
    intervals = replicate_intervals(values, totals, np.full(values.shape[1:], 1.96 * error))
    assert coverage(intervals.value, VALUES) == pytest.approx([0.95] * 3, abs=0.03)
    assert coverage(intervals.share, SHARES) == pytest.approx([0.95] * 3, abs=0.03)


def test_the_interval_is_students():
    intervals = replicate_intervals(np.arange(1.0, 6).reshape(5, 1, 1), np.full((5, 1), -10.0))
    reach = 2.776445 * np.sqrt(2.5 / 5)
    assert intervals.value.ravel() == pytest.approx([3 - reach, 3 + reach])
    assert intervals.share.ravel() == pytest.approx([-0.3 - reach / 10, -0.3 + reach / 10])


def test_noise_that_scales_every_value_leaves_shares_certain():
    totals = np.array([[9.0], [10.0], [11.5]])
    intervals = replicate_intervals(0.25 * totals[:, None], totals)
    assert intervals.share.ravel() == pytest.approx([0.25, 0.25])


@pytest.mark.filterwarnings("error")
def test_a_total_that_may_be_zero_has_no_share_interval():
    totals = np.array([[0.0, -1, 10], [0, 2, 11], [0, 1, 12]])
    intervals = replicate_intervals(np.ones((3, 1, 3)), totals)
    assert np.isnan(intervals.share[0]).tolist() == [[True, True, False]] * 2
    assert (intervals.value == 1).all()


@pytest.mark.parametrize("method", [replicate_intervals, percentile_intervals])
def test_one_draw_has_only_the_estimators_interval(method):
    values, totals = np.full((1, 1, 1), 3.0), np.full((1, 1), 10.0)
    assert np.isnan(method(values, totals)).all()
    intervals = method(values, totals, np.ones((1, 1)))
    assert np.ravel(intervals) == pytest.approx([2, 4, 0.2, 0.4])


@pytest.mark.parametrize("n_draws", [39, 200])
def test_percentile_intervals_hold_a_fresh_draw(n_draws):
    values, totals = noisy_game(n_draws + 1)
    intervals = percentile_intervals(values[1:], totals[1:])
    assert coverage(intervals.value, values[0]) == pytest.approx([0.95] * 3, abs=0.015)
    assert coverage(intervals.share, values[0] / totals[0]) == pytest.approx([0.95] * 3, abs=0.015)


def test_percentile_intervals_widen_by_the_estimators_error():
    values = np.linspace(7, 13, 39).reshape(-1, 1, 1)
    intervals = percentile_intervals(values, np.full((39, 1), -10.0), np.full((1, 1), 4.0))
    assert np.ravel(intervals) == pytest.approx([5, 15, -1.5, -0.5])


@pytest.mark.parametrize("method", [replicate_intervals, percentile_intervals])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_scale_and_an_undefined_neighbour_change_nothing(method, scale):
    values, totals = noisy_game(5, n_experiments=2)
    expected = method(values, totals)
    values[0, :, 1] = totals[0, 1] = np.nan
    found = method(scale * values, scale * totals)
    assert found.value[..., 0] / scale == pytest.approx(expected.value[..., 0])
    assert found.share[..., 0] == pytest.approx(expected.share[..., 0])
    assert np.isnan(np.array(found)[..., 1]).all()
