import numpy as np
import pytest

from estimators.gaussian_process.games import (
    designed,
    estimate,
    estimate_one,
    everyone,
    relative_error,
    smooth,
)
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.plans.goal import are_within, next_checkpoint
from shapmill.problems.orders import Orders
from shapmill_simulators.games.catalogue import random_games
from support.shapley import shapley_values

N = 10
PLAY = smooth(N)
TRUTH = shapley_values(PLAY(everyone(N)))


@pytest.fixture(scope="module")
def members():
    return designed(PLAY, N, 80)


def test_values_are_close_and_sum_to_the_total(members):
    values, half_widths = estimate_one(members, PLAY(members))
    assert relative_error(values, TRUTH) < 0.01
    assert values.sum() == pytest.approx(TRUTH.sum(), rel=1e-12)
    assert half_widths.max() < 0.01 * np.abs(TRUTH).sum()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1e200, 0), (1e3, 1e9)])
def test_units_do_not_matter(members, scale, offset):
    values, half_widths = estimate_one(members, PLAY(members))
    moved, moved_widths = estimate_one(members, scale * PLAY(members) + offset)
    assert moved / scale == pytest.approx(values, abs=1e-7)
    assert moved_widths / scale == pytest.approx(half_widths, rel=1e-3)


def test_the_order_of_the_rows_does_not_matter(members):
    shuffled, levels = np.random.default_rng(0).permutation(80), PLAY(members)
    found = estimate_one(members[shuffled], levels[shuffled])
    np.testing.assert_array_equal(found, estimate_one(members, levels))


@pytest.mark.parametrize("n_groups", [4, 5, 12])
def test_the_least_budget_gives_intervals(n_groups):
    play = smooth(n_groups)
    members = designed(play, n_groups, least_budget(Orders.among(n_groups)))
    values, half_widths = estimate_one(members, play(members))
    assert np.all(np.abs(values - shapley_values(play(everyone(n_groups)))) <= half_widths + 1e-12)


@pytest.mark.parametrize("rows", [slice(1, None), slice(0, 12), slice(0, 0)])
def test_too_little_gives_nothing(members, rows):
    assert np.isnan(estimate_one(members[rows], PLAY(members[rows]))).all()


def test_a_gap_in_one_column_leaves_the_others_alone(members):
    levels = np.column_stack([PLAY(members)] * 3)
    levels[0, 1], levels[[10, 31], 2] = np.nan, [np.nan, np.inf]
    found = estimate(members, levels[None])
    np.testing.assert_array_equal(found.value[:, 0], estimate_one(members, levels[:, 0])[0])
    assert np.isnan(found.value[:, 1]).all()
    assert relative_error(found.value[:, 2], TRUTH) < 0.02


def test_many_columns_share_kernels(members):
    def path(members):
        levels = PLAY(members)[:, None] + np.linspace(0, 1, 40) * smooth(N, 1)(members)[:, None]
        return np.column_stack([np.full(len(members), 7.0), levels])

    levels, truth = path(members), shapley_values(path(everyone(N)))
    levels[20, 5] = np.nan
    found = estimate(members, levels[None])
    assert relative_error(found.value, truth) < 0.02
    assert np.mean(np.abs(found.value - truth)[:, 1:] <= found.half_width[:, 1:]) > 0.9
    assert (found.value[:, 0] == 0).all()
    assert np.isnan(found.half_width[:, 0]).all()


@pytest.mark.filterwarnings("error")
def test_a_column_with_too_little_lends_no_kernel(members):
    levels = np.column_stack([PLAY(members)] * 9)
    levels[::2, 0], levels[1::2, 0] = np.nan, np.arange(40) % 3
    found = estimate(members, levels[None])
    assert np.isnan(found.value[:, 0]).all()
    assert found.value[:, 1] == pytest.approx(estimate_one(members, levels[:, 1])[0], abs=1e-7)


def test_each_draw_goes_through_the_map_fitted_to_their_mean(members):
    slopes = np.random.default_rng(0).normal(0, 0.05, N)
    levels = PLAY(members) + np.outer([1, -1], members @ slopes)
    found = estimate(members, levels[:, :, None])
    assert found.value[:, 0] == pytest.approx(estimate_one(members, PLAY(members))[0], abs=1e-7)
    assert found.draw_values[0, :, 0] - found.value[:, 0] == pytest.approx(slopes, abs=2e-3)


@pytest.mark.parametrize("n_groups", [6, 13])
@pytest.mark.parametrize("game", ["smooth", "noise"])
def test_it_closes_in_as_the_table_fills(n_groups, game):
    rng, table = np.random.default_rng(0), everyone(n_groups)
    levels = smooth(n_groups)(table) if game == "smooth" else rng.normal(size=len(table))
    truth, order = shapley_values(levels), np.r_[0, -1, 1 + rng.permutation(len(table) - 2)]
    widths = []
    for rows in (order[: len(order) * 3 // 4], order[:-2]):
        values, half_widths = estimate_one(table[rows], levels[rows], quick=True)
        assert np.all(np.abs(values - truth) <= 2 * half_widths + 1e-12)
        widths.append(half_widths.max())
    assert widths[0] > widths[1] > 0


@pytest.mark.parametrize("paired", [True, False])
def test_rows_beyond_those_that_a_kernel_holds_still_help(paired):
    rng, table = np.random.default_rng(0), everyone(15)
    levels = smooth(15)(table) + rng.normal(0, 0.05, len(table))
    depths = np.minimum(table.sum(axis=1), (~table).sum(axis=1))
    order = np.argsort(rng.exponential(np.bincount(depths)[depths]) * (depths > 0))
    errors = []
    for count in (500, 6000):
        rows = np.union1d(order[:count], len(table) - 1 - order[: count if paired else 0])
        values, half_widths = estimate_one(table[rows], levels[rows], quick=True)
        assert np.mean(np.abs(values - shapley_values(levels)) <= half_widths) > 0.8
        errors.append(relative_error(values, shapley_values(levels)))
    assert errors[1] < 0.4 * errors[0]


@pytest.mark.parametrize("name", ["unanimity", "voting", "airport", "tree", "product"])
def test_intervals_hold_on_the_reference_games(name):
    covered = []
    for seed in range(3):
        game = random_games(12, seed)[name]
        members = designed(game.levels, 12, 96, seed)
        values, half_widths = estimate_one(members, game.levels(members))
        covered.append(np.abs(values - game.shapley_values()) <= half_widths)
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("name", ["voting", "tree", "product"])
def test_intervals_hold_while_an_exact_study_has_not_reached_the_middle_sizes(name):
    game, table = random_games(14)[name], everyone(14)
    members = table[np.abs(table.sum(axis=1) - 7) >= 5]
    values, half_widths = estimate_one(members, game.levels(members))
    assert np.mean(np.abs(values - game.shapley_values()) <= half_widths) >= 0.85


def test_an_additive_look_is_not_taken_for_certainty():
    def additive(members):
        return members @ np.arange(1.0, 13)

    members, table = designed(additive, 12, 96), everyone(12)
    values, half_widths = estimate_one(members, additive(members))
    assert values == pytest.approx(np.arange(1, 13), abs=1e-6)
    # The same results would come from a game with a step on every unseen coalition of 3.
    unseen = ~np.isin(np.arange(len(table)), members @ 2 ** np.arange(12))
    hidden = additive(table) + 2 * (unseen & (table.sum(axis=1) == 3) & table[:, 0])
    assert np.all(np.abs(values - shapley_values(hidden)) <= half_widths)


def test_ties_from_whole_weights_are_not_taken_for_steps():
    def play(members):
        return np.exp(members @ np.arange(1, 9) / 10)

    members = designed(play, 8, 96)
    assert len(np.unique(play(members))) < 48
    assert estimate_one(members, play(members))[1].max() < 1e-3


def test_a_threshold_is_found_among_many_groups():
    game = random_games(30)["voting"]
    members = designed(game.levels, 30, 480)
    values, _ = estimate_one(members, game.levels(members), quick=True)
    assert relative_error(values, game.shapley_values()) < 0.25


def within_tolerance(found, tolerance):
    return are_within(found.half_width, tolerance * np.abs(found.value).sum(axis=0))


def stopped(play, n_groups, tolerance):
    """The number of rows at which the rule is first met, and the estimate there."""
    members, rows = designed(play, n_groups, 20 * n_groups), 0
    while (rows := next_checkpoint(n_groups, rows)) <= len(members):
        found = estimate(members[:rows], play(members)[None, :rows, None])
        if within_tolerance(found, tolerance):
            return rows, found
    pytest.fail("The tolerance was not met.")


def test_tolerance_stops_once_the_error_is_within_it():
    rows, found = stopped(PLAY, N, 5e-4)
    assert rows > next_checkpoint(N, 0)
    assert np.abs(found.value[:, 0] - TRUTH).max() <= 5e-4 * np.abs(TRUTH).sum()


def test_tolerance_does_not_stop_before_a_high_interaction_is_told_from_slopes():
    slopes = np.arange(1.0, 21)
    _, found = stopped(lambda x: x @ slopes + 120 * x[:, :6].all(axis=1), 20, 0.02)
    truth = slopes + 20 * (slopes <= 6)
    assert np.all(np.abs(found.value[:, 0] - truth) <= found.half_width[:, 0])


def test_an_output_that_never_changed_neither_stops_nor_holds_up_a_run(members):
    levels = np.column_stack([np.zeros(80), PLAY(members)])[None]
    assert not within_tolerance(estimate(members, levels[:, :, :1]), 0.1)
    assert within_tolerance(estimate(members, levels), 0.1)
